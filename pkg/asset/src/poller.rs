//! One status poll per round, however many assets wait on it.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);

type Fetch<T> = Box<dyn Fn() -> BoxFuture<'static, anyhow::Result<T>> + Send + Sync>;

struct Round<T> {
    began: Instant,
    ended: Instant,
    /// How long the round before took.
    time_before: Duration,
    value: Arc<T>,
}

pub struct Poller<T> {
    fetch: Fetch<T>,
    created: Instant,
    longest_pause: Duration,
    last: Mutex<Option<Round<T>>>,
}

impl<T> Poller<T> {
    pub fn new<F>(longest_pause: Duration, fetch: impl Fn() -> F + Send + Sync + 'static) -> Arc<Self>
    where
        F: Future<Output = anyhow::Result<T>> + Send + 'static,
    {
        Arc::new(Self {
            fetch: Box::new(move || Box::pin(fetch())),
            created: Instant::now(),
            longest_pause,
            last: Mutex::new(None),
        })
    }

    /// Polls until `check` gives a value or an error. It sees only rounds that began after this call.
    pub async fn until<R>(&self, check: impl FnMut(&T) -> anyhow::Result<Option<R>>) -> anyhow::Result<R> {
        self.until_since(Instant::now(), check).await
    }

    /// The same, but the latest round counts too: for a wait that follows no write of its own.
    pub async fn until_from_latest<R>(&self, check: impl FnMut(&T) -> anyhow::Result<Option<R>>) -> anyhow::Result<R> {
        self.until_since(self.created, check).await
    }

    async fn until_since<R>(
        &self,
        mut since: Instant,
        mut check: impl FnMut(&T) -> anyhow::Result<Option<R>>,
    ) -> anyhow::Result<R> {
        loop {
            let (began, value) = self.round_after(since).await?;
            if let Some(result) = check(&value)? {
                return Ok(result);
            }
            since = began + Duration::from_nanos(1);
        }
    }

    async fn round_after(&self, since: Instant) -> anyhow::Result<(Instant, Arc<T>)> {
        let mut last = self.last.lock().await;
        if let Some(round) = &*last {
            if round.began >= since {
                return Ok((round.began, Arc::clone(&round.value)));
            }
            // A service that is slow twice in a row, or a wait that drags on, gets asked less often.
            let pause = (round.ended - round.began).min(round.time_before).max(self.created.elapsed() / 100);
            sleep_until(round.ended + pause.clamp(SHORTEST_PAUSE, self.longest_pause)).await;
        }
        let began = Instant::now();
        let value = Arc::new((self.fetch)().await?);
        let time_before = last.as_ref().map_or(Duration::ZERO, |round| round.ended - round.began);
        *last = Some(Round { began, ended: Instant::now(), time_before, value: Arc::clone(&value) });
        Ok((began, value))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[tokio::test]
    async fn many_waiters_share_each_round() {
        let polls = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&polls);
        let poller = Poller::new(SHORTEST_PAUSE, move || {
            let round = counter.fetch_add(1, Ordering::SeqCst) + 1;
            async move {
                tokio::task::yield_now().await;
                Ok(round)
            }
        });
        let waiters = (0..100).map(|_| poller.until(|&round| Ok((round >= 3).then_some(round))));
        let seen = futures::future::try_join_all(waiters).await.unwrap();
        assert_eq!(seen, [3; 100]);
        assert_eq!(polls.load(Ordering::SeqCst), 3);
    }

    /// On a clock that moves only when all sleep.
    #[tokio::test(start_paused = true)]
    async fn a_service_that_stays_slow_or_a_long_wait_is_asked_less_often() {
        let pause_after = async |rounds: usize, reply_ms| {
            let poller = Poller::new(Duration::from_secs(10), move || async move {
                let began = Instant::now();
                tokio::time::sleep(Duration::from_millis(reply_ms)).await;
                Ok(began)
            });
            let mut starts = Vec::new();
            let note = |began: &Instant| {
                starts.push(*began);
                Ok((starts.len() > rounds).then_some(()))
            };
            poller.until(note).await.unwrap();
            (starts[rounds] - starts[rounds - 1]).as_millis() - u128::from(reply_ms)
        };
        assert_eq!(pause_after(2, 10).await, 250);
        assert_eq!(pause_after(1, 3000).await, 250);
        assert_eq!(pause_after(2, 3000).await, 3000);
        assert_eq!(pause_after(2, 30_000).await, 10_000);
        assert_eq!(pause_after(1000, 10).await, 10_000);
    }
}
