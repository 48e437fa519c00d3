//! The timeline as a picture.

use super::{Timeline, seconds};

const MARGIN: f64 = 16.0;
const TOP: f64 = 72.0;
const ROW: f64 = 16.0;
const CHART: f64 = 760.0;
/// Room for the last bar's duration.
const RIGHT: f64 = 64.0;
const CHARACTER: f64 = 6.8;
const LONGEST_NAME: u8 = 64;
const STYLE: &str = "text{font:11px sans-serif;fill:#333} .title{font-size:16px;font-weight:bold} line{stroke:#e2e2e2} \
                     .asset rect{fill:#9db4cc} .critical rect{fill:#c8420b} .critical text{fill:#a33408;font-weight:bold}";

fn escape(text: &str) -> String {
    text.replace(char::is_control, "").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

impl Timeline {
    /// One bar for each asset, with the critical path in colour and in bold.
    pub fn svg(&self, title: &str) -> String {
        let longest = self.bars.iter().map(|bar| bar.name.chars().count()).max().unwrap_or_default();
        let left = MARGIN + CHARACTER * f64::from(u8::try_from(longest).unwrap_or(u8::MAX).min(LONGEST_NAME));
        let total = self.total.as_secs_f64().max(0.001);
        let x = |time: f64| left + CHART * time / total;

        let (mut bars, mut y) = (Vec::new(), TOP);
        for bar in &self.bars {
            let class = if bar.is_critical { "asset critical" } else { "asset" };
            let start = x(bar.start.as_secs_f64());
            let width = (x(bar.end.as_secs_f64()) - start).max(1.5);
            let (baseline, label) = (y + 10.0, escape(&bar.name.chars().take(LONGEST_NAME.into()).collect::<String>()));
            bars.push(format!(
                "<g class=\"{class}\"><text x=\"{:.0}\" y=\"{baseline}\" text-anchor=\"end\">{label}</text>\
                 <rect x=\"{start:.1}\" y=\"{y}\" width=\"{width:.1}\" height=\"12\"/>\
                 <text x=\"{:.1}\" y=\"{baseline}\">{}</text></g>",
                left - 8.0,
                start + width + 4.0,
                seconds(bar.length()),
            ));
            y += ROW;
        }

        let steps = [1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800];
        let step: u32 = steps.into_iter().find(|step| total / f64::from(*step) <= 12.0).unwrap_or(3600);
        let ticks = (0..).map(|index| f64::from(index * step)).take_while(|time| *time <= total).map(|time| {
            let (at, top) = (x(time), TOP - 6.0);
            format!(
                "<line x1=\"{at:.1}\" x2=\"{at:.1}\" y1=\"{top}\" y2=\"{y}\"/>\
                 <text x=\"{at:.1}\" y=\"{}\" text-anchor=\"middle\">{time} s</text>",
                top - 4.0
            )
        });
        let body = ticks.chain(bars).collect::<Vec<_>>().join("\n");
        let (width, height) = ((left + CHART + RIGHT).ceil(), y + MARGIN);
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\">\n\
             <style>{STYLE}</style>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n\
             <text class=\"title\" x=\"{MARGIN}\" y=\"24\">{}: {}</text>\n\
             <g class=\"critical\"><rect x=\"{MARGIN}\" y=\"32\" width=\"24\" height=\"12\"/>\
             <text x=\"46\" y=\"42\">the critical path: the chain of assets that set the total time</text></g>\n\
             {body}\n</svg>\n",
            escape(title),
            seconds(self.total),
        )
    }
}
