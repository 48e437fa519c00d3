//! `graph`. Arrows go from a parent to what is made from it.

use keelstack_asset::{Directory, Outline};
use keelstack_install::{Error, Part};

use super::{create, read_workspace};
use crate::args::GraphFormat;
use crate::terminal;

pub(super) async fn show(directory: &Directory, format: GraphFormat) -> Result<(), Error> {
    let (plan, _) = create::plan(&read_workspace(directory)?, Part::Everything).await?;
    terminal::print(&render(&plan.outline(), format))
}

fn render(assets: &[Outline], format: GraphFormat) -> String {
    let (head, arrow, tail) = match format {
        GraphFormat::Dot => ("digraph keelstack {\n  rankdir=LR\n  node [shape=box]\n", "->", "}\n"),
        GraphFormat::Mermaid => ("flowchart LR\n", "-->", ""),
    };
    let nodes = assets.iter().enumerate().map(|(index, Outline { name, .. })| match format {
        GraphFormat::Dot => format!("  a{index} [label=\"{}\"]\n", name.replace('\\', "\\\\").replace('"', "\\\"")),
        GraphFormat::Mermaid => {
            let entity = |c: char| if "#\"<>&`".contains(c) { format!("#{};", u32::from(c)) } else { c.into() };
            format!("  a{index}[\"{}\"]\n", name.chars().map(entity).collect::<String>())
        }
    });
    let edges = assets
        .iter()
        .enumerate()
        .flat_map(|(index, asset)| asset.parents.iter().map(move |parent| format!("  a{parent} {arrow} a{index}\n")));
    [head.to_owned()].into_iter().chain(nodes).chain(edges).chain([tail.to_owned()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text() {
        let assets = [
            Outline { name: r#"image "a\<b>""#.into(), parents: vec![] },
            Outline { name: "server".into(), parents: vec![0] },
        ];
        let (dot, mermaid) = (render(&assets, GraphFormat::Dot), render(&assets, GraphFormat::Mermaid));
        assert!(dot.contains(r#"a0 [label="image \"a\\<b>\""]"#) && dot.ends_with("a0 -> a1\n}\n"), "{dot}");
        assert!(
            mermaid.contains(r#"a0["image #34;a\#60;b#62;#34;"]"#) && mermaid.ends_with("a0 --> a1\n"),
            "{mermaid}"
        );
    }
}
