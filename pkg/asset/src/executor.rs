//! The one executor: it starts each asset the moment its parents are done.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use futures::stream::{FuturesUnordered, StreamExt};

use crate::{Change, Graph};

/// Assets mostly wait, and clients cap their own requests, so this only bounds memory.
const MAX_RUNNING: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Record every change, and make none.
    Plan,
    Apply,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    /// Finish all that does not descend from the failed asset.
    Continue,
    /// Drop whatever is running.
    Stop,
}

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    WalkStarted {
        assets: usize,
    },
    Started {
        asset: &'a str,
    },
    Waiting {
        asset: &'a str,
        reason: &'a str,
    },
    /// Bytes so far, of a download or an upload.
    Transferred {
        asset: &'a str,
        done: u64,
        total: Option<u64>,
    },
    Changed(&'a Change),
    Finished {
        asset: &'a str,
    },
    WalkEnded,
}

pub type Observer = Arc<dyn Fn(Event<'_>) + Send + Sync>;

#[derive(Debug)]
pub struct Failure {
    pub asset: String,
    pub cause: anyhow::Error,
}

/// When an asset ran. Parents are positions in the report's list; one that never started has no times.
#[derive(Clone, Debug)]
pub struct Span {
    pub name: String,
    pub parents: Vec<usize>,
    pub start: Option<Instant>,
    pub end: Option<Instant>,
}

#[derive(Debug, Default)]
pub struct Report {
    pub changes: Vec<Change>,
    pub failures: Vec<Failure>,
    pub spans: Vec<Span>,
}

impl Report {
    /// The assets that never started, since one before them failed.
    pub fn skipped(&self) -> impl Iterator<Item = &str> {
        self.spans.iter().filter(|span| span.start.is_none()).map(|span| span.name.as_str())
    }
}

#[derive(Default)]
struct Journal {
    changes: Vec<Change>,
    waiting: Option<String>,
}

/// A running asset's handle on the walk.
#[derive(Clone)]
pub struct Step {
    asset: Arc<str>,
    walk: Walk,
    journal: Arc<Mutex<Journal>>,
}

impl Step {
    pub fn is_plan(&self) -> bool {
        self.walk.mode == Mode::Plan
    }

    pub fn record(&self, change: Change) {
        (self.walk.observer)(Event::Changed(&change));
        self.journal().changes.push(change);
    }

    /// Makes a change and records it. A plan only records it, and gets `None`.
    pub async fn perform<T>(
        &self,
        change: Change,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<Option<T>> {
        let made = if self.is_plan() { None } else { Some(work.await?) };
        self.record(change);
        Ok(made)
    }

    /// Says what holds this asset up, for progress and for the message if time runs out.
    pub fn waiting(&self, reason: impl Into<String>) {
        let reason = reason.into();
        if self.journal().waiting.as_ref() != Some(&reason) {
            (self.walk.observer)(Event::Waiting { asset: &self.asset, reason: &reason });
            self.journal().waiting = Some(reason);
        }
    }

    pub fn transferred(&self, done: u64, total: Option<u64>) {
        (self.walk.observer)(Event::Transferred { asset: &self.asset, done, total });
    }

    fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn out_of_time(&self) -> anyhow::Error {
        match &self.journal().waiting {
            Some(reason) => anyhow::anyhow!("time ran out: {reason}"),
            None => anyhow::anyhow!("time ran out"),
        }
    }
}

#[derive(Clone)]
pub struct Walk {
    pub mode: Mode,
    pub on_failure: OnFailure,
    pub deadline: Option<Instant>,
    pub observer: Observer,
}

impl Walk {
    /// A walk with no deadline that nobody watches.
    pub fn quiet(mode: Mode) -> Self {
        Self { mode, on_failure: OnFailure::Continue, deadline: None, observer: Arc::new(|_| {}) }
    }

    pub async fn run(&self, graph: Graph) -> Report {
        let Graph { outline, generators } = graph;
        (self.observer)(Event::WalkStarted { assets: outline.len() });
        let mut generators: Vec<_> = generators.into_iter().map(Some).collect();
        let mut unfinished_parents: Vec<_> = outline.iter().map(|asset| asset.parents.len()).collect();
        let mut children = vec![Vec::new(); outline.len()];
        for (index, asset) in outline.iter().enumerate() {
            for &parent in &asset.parents {
                children[parent].push(index);
            }
        }
        let mut ready: VecDeque<_> = (0..outline.len()).filter(|&index| unfinished_parents[index] == 0).collect();
        let steps: Vec<_> = outline
            .iter()
            .map(|asset| Step { asset: asset.name.as_str().into(), walk: self.clone(), journal: Arc::default() })
            .collect();
        let spans =
            outline.into_iter().map(|asset| Span { name: asset.name, parents: asset.parents, start: None, end: None });
        let mut report = Report { spans: spans.collect(), ..Report::default() };

        let mut running = FuturesUnordered::new();
        loop {
            while running.len() < MAX_RUNNING
                && let Some(index) = ready.pop_front()
            {
                let step = &steps[index];
                let generate = generators[index].take().expect("an asset becomes ready once");
                report.spans[index].start = Some(Instant::now());
                (self.observer)(Event::Started { asset: &step.asset });
                let generating = generate(step.clone());
                running.push(async move { (index, self.in_time(step, generating).await) });
            }
            let Some((index, result)) = running.next().await else { break };
            report.spans[index].end = Some(Instant::now());
            (self.observer)(Event::Finished { asset: &steps[index].asset });
            if let Err(cause) = result {
                report.failures.push(Failure { asset: report.spans[index].name.clone(), cause });
                // At the deadline all that runs fails together, and each has its own reason to give.
                if self.on_failure == OnFailure::Stop && self.deadline.is_none_or(|end| Instant::now() < end) {
                    break;
                }
                continue;
            }
            for &child in &children[index] {
                unfinished_parents[child] -= 1;
                if unfinished_parents[child] == 0 {
                    ready.push_back(child);
                }
            }
        }
        (self.observer)(Event::WalkEnded);
        // In the graph's order, so that a plan reads the same every time.
        report.changes = steps.iter().flat_map(|step| std::mem::take(&mut step.journal().changes)).collect();
        report
    }

    async fn in_time(&self, step: &Step, work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
        match self.deadline {
            Some(deadline) => {
                tokio::time::timeout_at(deadline.into(), work).await.unwrap_or_else(|_| Err(step.out_of_time()))
            }
            None => work.await,
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;
    use crate::Action;

    #[tokio::test]
    async fn a_slow_asset_holds_up_only_its_descendants() {
        let (release, released) = oneshot::channel();
        let mut graph = Graph::default();
        let slow = graph.add("slow", (), |_, ()| async { Ok(released.await?) });
        let quick = graph.given("quick", 2);
        // A walk in waves would never get here, as "slow" waits for it.
        let child = graph.add("child", quick, |_, value| async move {
            release.send(40).unwrap();
            Ok(value)
        });
        let sum = graph.add("sum", (slow, child), |_, (a, b)| async move { Ok(a + b) });
        assert!(Walk::quiet(Mode::Apply).run(graph).await.failures.is_empty());
        assert_eq!(sum.get(), Some(&42));
    }

    #[tokio::test]
    async fn a_failure_skips_its_descendants_and_nothing_else() {
        let mut graph = Graph::default();
        let broken = graph.add("broken", (), |_, ()| async { Err::<(), _>(anyhow::anyhow!("no")) });
        graph.add("child", broken, |_, ()| async { Ok(()) });
        let root = graph.given("root", ());
        let other = graph.add("other", root, |_, ()| async { Ok(1) });
        let report = Walk::quiet(Mode::Apply).run(graph).await;
        assert_eq!(report.failures[0].asset, "broken");
        assert_eq!(report.skipped().collect::<Vec<_>>(), ["child"]);
        assert_eq!(other.get(), Some(&1));
    }

    #[tokio::test]
    async fn stop_drops_what_is_running() {
        let mut graph = Graph::default();
        graph.add("endless", (), |_, ()| std::future::pending::<anyhow::Result<()>>());
        graph.add("broken", (), |_, ()| async { Err::<(), _>(anyhow::anyhow!("no")) });
        let walk = Walk { on_failure: OnFailure::Stop, ..Walk::quiet(Mode::Apply) };
        assert_eq!(walk.run(graph).await.failures.len(), 1);
    }

    #[tokio::test]
    async fn a_plan_records_changes_and_makes_none() {
        let mut graph = Graph::default();
        let made = graph.add("thing", (), |step, ()| async move {
            step.perform(Change::new(Action::Create, "thing", "a"), async { Ok("made") }).await
        });
        let report = Walk::quiet(Mode::Plan).run(graph).await;
        assert_eq!(report.changes, [Change::new(Action::Create, "thing", "a")]);
        assert_eq!(made.get(), Some(&None));
    }

    #[tokio::test]
    async fn the_deadline_says_what_each_asset_waited_for() {
        let mut graph = Graph::default();
        graph.add("endless", (), |step, ()| async move {
            step.waiting("2 of 3 are ready");
            std::future::pending::<anyhow::Result<()>>().await
        });
        let walk = Walk { deadline: Some(Instant::now()), ..Walk::quiet(Mode::Apply) };
        assert_eq!(walk.run(graph).await.failures[0].cause.to_string(), "time ran out: 2 of 3 are ready");
    }
}
