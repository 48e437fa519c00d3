//! The two kinds of question.

use dialoguer::{FuzzySelect, Input};
use keelstack_install::Error;

use crate::log::harmless;
use crate::terminal::ask;

const CHOICES_SHOWN: usize = 10;

pub struct Choice<T> {
    pub label: String,
    pub value: T,
}

impl<T> Choice<T> {
    pub fn new(label: impl Into<String>, value: T) -> Self {
        Self { label: label.into(), value }
    }
}

/// The first choice is the default. Typing narrows the list.
pub async fn pick<T>(question: &'static str, mut choices: Vec<Choice<T>>) -> Result<T, Error> {
    let labels: Vec<_> = choices.iter().map(|choice| harmless(&choice.label)).collect();
    let index = ask(move |theme| {
        FuzzySelect::with_theme(theme)
            .with_prompt(question)
            .items(labels)
            .default(0)
            .max_length(CHOICES_SHOWN)
            .interact()
    });
    Ok(choices.swap_remove(index.await?).value)
}

/// Asks again until `read` accepts the answer.
pub async fn type_in<T: Send + 'static>(
    question: &'static str,
    default: impl Into<String>,
    read: fn(&str) -> Result<T, String>,
) -> Result<T, Error> {
    let default = default.into();
    ask(move |theme| {
        let input = Input::with_theme(theme).with_prompt(question).default(default);
        let text = input.validate_with(|text: &String| read(text.trim()).map(drop)).interact_text()?;
        Ok(read(text.trim()).expect("the answer was checked"))
    })
    .await
}
