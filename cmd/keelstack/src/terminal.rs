//! Data on stdout, and questions on the terminal.

use std::io::{self, IsTerminal, Write};

use dialoguer::theme::{ColorfulTheme, SimpleTheme, Theme};
use keelstack_install::{Class, Error};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use serde::Serialize;

use crate::interrupt::{interrupted, interruptible};
use crate::log::harmless;

/// A reader that has had enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<(), Error> {
    let mut stdout = io::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(Class::Other, format!("cannot write to stdout: {cause}")))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<(), Error> {
    print(&(serde_json::to_string_pretty(value).expect("our own types serialize") + "\n"))
}

/// Aligned columns under a heading.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let cells = |row: [String; N]| row.map(|cell| harmless(&cell).replace('\n', " "));
    let rows: Vec<_> = std::iter::once(heading.map(String::from)).chain(rows).map(cells).collect();
    let widest = |column: usize| rows.iter().map(|row| console::measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(widest);
    let line = |row: &[String; N]| {
        let padded = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| console::pad_str(cell, width + 2, console::Alignment::Left, None));
        padded.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Whether somebody is there to answer.
pub fn is_attended() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// No, where nobody can answer.
pub async fn confirm(question: &str) -> Result<bool, Error> {
    if !is_attended() {
        return Ok(false);
    }
    let question = question.to_owned();
    ask(|theme| {
        dialoguer::Confirm::with_theme(theme).with_prompt(question).default(false).wait_for_newline(true).interact()
    })
    .await
}

/// Runs a prompt on a thread of its own, so that signals are still heard.
pub async fn ask<T: Send + 'static>(
    prompt: impl FnOnce(&dyn Theme) -> dialoguer::Result<T> + Send + 'static,
) -> Result<T, Error> {
    let _modes = Modes(tcgetattr(io::stdin()).map_err(io::Error::from)?);
    let prompting = tokio::task::spawn_blocking(|| {
        if console::colors_enabled_stderr() { prompt(&ColorfulTheme::default()) } else { prompt(&SimpleTheme) }
    });
    interruptible(async {
        match prompting.await.expect("a prompt does not panic") {
            Ok(answer) => Ok(answer),
            Err(dialoguer::Error::IO(cause)) if cause.kind() == io::ErrorKind::Interrupted => Err(interrupted()),
            Err(dialoguer::Error::IO(cause)) => {
                Err(Error::new(Class::Other, format!("cannot read the answer: {cause}")))
            }
        }
    })
    .await
}

/// Puts back the echo and the cursor, which an interrupted prompt leaves off.
struct Modes(Termios);

impl Drop for Modes {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
        let _ = console::Term::stderr().show_cursor();
    }
}
