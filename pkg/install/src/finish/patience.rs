//! Retrying calls to an API that is still starting. The walk's deadline ends the patience.

use std::time::Duration;

use keelstack_asset::Step;
use keelstack_cluster::ApiError;

const PAUSE: Duration = Duration::from_millis(500);

pub(crate) async fn pause() {
    tokio::time::sleep(PAUSE).await;
}

/// Gives up only on a request that is wrong in itself. Even 403 and 404 pass while kubeadm is at work.
pub(crate) async fn keep_trying<T, F>(step: &Step, call: impl Fn() -> F) -> anyhow::Result<T>
where
    F: Future<Output = Result<T, ApiError>>,
{
    loop {
        match call().await {
            Ok(value) => return Ok(value),
            Err(error) if error.is_invalid_request() => return Err(error.into()),
            Err(error) => step.waiting(error.to_string()),
        }
        pause().await;
    }
}
