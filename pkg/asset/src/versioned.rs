//! A private JSON file that carries the version of its format.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Access, Directory, DirectoryError};

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

#[derive(Deserialize)]
struct Anything {}

/// A value shared by the assets of a walk. Each update is on disk before it can be seen.
#[derive(Clone)]
pub struct Versioned<T> {
    directory: Directory,
    name: String,
    format: u32,
    value: Arc<Mutex<T>>,
}

impl<T: Clone + Serialize + DeserializeOwned> Versioned<T> {
    /// Holds `value` in memory until the first update.
    pub fn new(directory: &Directory, name: &str, format: u32, value: T) -> Self {
        Self {
            directory: directory.clone(),
            name: Directory::private(name),
            format,
            value: Arc::new(Mutex::new(value)),
        }
    }

    pub fn load(directory: &Directory, name: &str, format: u32) -> Result<Option<Self>, DirectoryError> {
        let file = Directory::private(name);
        let Some(bytes) = directory.read(&file)? else { return Ok(None) };
        let path = directory.path(&file);
        // Only the position: serde's own text could quote a secret.
        let damaged = |error: serde_json::Error| DirectoryError::Damaged {
            path: path.clone(),
            cause: if error.is_eof() { "it ends early".to_owned() } else { format!("at line {}", error.line()) },
        };
        let found = serde_json::from_slice::<Envelope<Anything>>(&bytes).map_err(damaged)?.format;
        if found > format {
            return Err(DirectoryError::Newer { path, found, known: format });
        }
        let envelope: Envelope<T> = serde_json::from_slice(&bytes).map_err(damaged)?;
        Ok(Some(Self::new(directory, name, format, envelope.content)))
    }

    pub fn get(&self) -> T {
        self.held().clone()
    }

    pub fn read<R>(&self, look: impl FnOnce(&T) -> R) -> R {
        look(&self.held())
    }

    pub fn update(&self, change: impl FnOnce(&mut T)) -> Result<(), DirectoryError> {
        let mut held = self.held();
        let mut content = held.clone();
        change(&mut content);
        let bytes = serde_json::to_vec_pretty(&Envelope { format: self.format, content: &content })
            .expect("state is plain data with string keys");
        if self.directory.read(&self.name)?.as_ref() != Some(&bytes) {
            self.directory.write(&self.name, &bytes, Access::Secret)?;
        }
        *held = content;
        Ok(())
    }

    fn held(&self) -> MutexGuard<'_, T> {
        self.value.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
