//! Reading a node's own progress reports from its console.

const PREFIX: &str = "keelstack: ";

/// The newest report, without its prefix.
pub(crate) fn last_report(console: &str) -> Option<&str> {
    console.lines().rev().find_map(|line| Some(line.split_once(PREFIX)?.1.trim()))
}

/// The node has given up, so waiting longer is of no use.
pub(crate) fn certain_failure(console: &str) -> Option<&str> {
    last_report(console).filter(|report| report.starts_with("failed "))
}

pub(crate) fn has_keys(console: &str) -> bool {
    console.contains(keelstack_node::KEYS_FETCHED)
}

pub(crate) fn keys_were_refused(console: &str) -> bool {
    !has_keys(console) && certain_failure(console).is_some_and(|report| report.starts_with("failed keys"))
}
