//! Ctrl-C and SIGTERM. Work is dropped where it stands, which every workflow can go on from.

use std::io;

use keelstack_install::{Class, Error};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

/// Keeps a signal that comes between two pieces of work for the next one.
static SIGNAL: Notify = Notify::const_new();

pub fn listen() -> io::Result<()> {
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let mut signals = signal(kind)?;
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                SIGNAL.notify_one();
            }
        });
    }
    Ok(())
}

pub fn interrupted() -> Error {
    Error::new(Class::Interrupted, "interrupted")
}

/// Each signal ends one such piece of work, so a caller can still clean up after it.
pub fn interruptible<T>(work: impl Future<Output = Result<T, Error>>) -> impl Future<Output = Result<T, Error>> {
    // Whole commands are large, and each wrapper would copy them.
    let work = Box::pin(work);
    async move {
        tokio::select! {
            biased;
            () = SIGNAL.notified() => Err(interrupted()),
            result = work => result,
        }
    }
}

/// For work that leaves something half done: says how to go on.
pub async fn resumable<T>(how: &str, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    interruptible(work).await.map_err(|error| if error.class == Class::Interrupted { error.hint(how) } else { error })
}
