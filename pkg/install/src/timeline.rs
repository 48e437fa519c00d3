//! Where a run's time went.

mod svg;

use std::fmt;
use std::time::Duration;

use keelstack_asset::Span;

pub const TIMELINE: &str = "timeline.svg";
const STEPS_SHOWN: usize = 6;

struct Bar {
    name: String,
    /// Both since the first asset started.
    start: Duration,
    end: Duration,
    /// The run could have ended sooner only if this had.
    is_critical: bool,
}

/// `Display` gives the longest steps of the critical path, in their order.
pub struct Timeline {
    /// In the order of their start.
    bars: Vec<Bar>,
    total: Duration,
}

impl Timeline {
    /// `None` if no asset has ended. One that was cut short by another's failure lasts to the end.
    pub fn new(spans: &[Span]) -> Option<Self> {
        let origin = spans.iter().filter_map(|span| span.start).min()?;
        let last = (0..spans.len()).max_by_key(|&index| spans[index].end)?;
        let finish = spans[last].end?;
        let awaited = |index: &usize| spans[*index].parents.iter().copied().max_by_key(|&parent| spans[parent].end);
        let path: Vec<_> = std::iter::successors(Some(last), awaited).collect();
        let bar = |(index, span): (usize, &Span)| {
            let (start, end) = (span.start? - origin, span.end.unwrap_or(finish) - origin);
            Some(Bar { name: span.name.clone(), start, end, is_critical: path.contains(&index) })
        };
        let mut bars: Vec<_> = spans.iter().enumerate().filter_map(bar).collect();
        bars.sort_by_key(|bar| bar.start);
        Some(Self { bars, total: finish - origin })
    }
}

impl Bar {
    fn length(&self) -> Duration {
        self.end.saturating_sub(self.start)
    }
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut steps: Vec<_> =
            self.bars.iter().filter(|bar| bar.is_critical && bar.length() * 30 >= self.total).collect();
        steps.sort_by_key(|bar| std::cmp::Reverse(bar.length()));
        steps.truncate(STEPS_SHOWN);
        steps.sort_by_key(|bar| bar.start);
        writeln!(f, "Where the {} went:", seconds(self.total))?;
        for bar in &steps {
            writeln!(f, "{:>9}  {}", seconds(bar.length()), bar.name)?;
        }
        let rest = self.total.saturating_sub(steps.iter().map(|bar| bar.length()).sum());
        if rest * 100 < self.total { Ok(()) } else { writeln!(f, "{:>9}  all shorter steps", seconds(rest)) }
    }
}

fn seconds(time: Duration) -> String {
    format!("{:.1} s", time.as_secs_f64())
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    fn timeline() -> Timeline {
        let origin = Instant::now();
        let at = |second: Option<u64>| second.map(|second| origin + Duration::from_secs(second));
        let span = |name: &str, parents: &[usize], start, end| Span {
            name: name.to_owned(),
            parents: parents.to_vec(),
            start: at(start),
            end: at(end),
        };
        Timeline::new(&[
            span("network", &[], Some(0), Some(1)),
            span("image <a&b>\x07", &[], Some(0), Some(9)),
            span("port", &[0], Some(1), Some(10)),
            span("server", &[1, 2], Some(10), Some(60)),
            span("cut short", &[0], Some(1), None),
            span("never started", &[3], None, None),
        ])
        .unwrap()
    }

    #[test]
    fn the_critical_path_follows_the_parent_that_ended_last() {
        let text = "Where the 60.0 s went:\n    9.0 s  port\n   50.0 s  server\n    1.0 s  all shorter steps\n";
        assert_eq!(timeline().to_string(), text);
        assert!(Timeline::new(&[]).is_none());
    }

    #[test]
    fn the_picture_has_a_bar_for_each_asset_that_ran() {
        let svg = timeline().svg("a & b");
        assert_eq!((svg.matches("<g class=\"asset").count(), svg.matches("<g class=\"asset critical").count()), (5, 3));
        assert!(svg.contains(">image &lt;a&amp;b&gt;<") && svg.contains(">a &amp; b: 60.0 s<"));
    }
}
