//! Reading a node's own progress reports from its console.

use keelstack_node::Progress;

fn reports(console: &str) -> impl DoubleEndedIterator<Item = Progress<'_>> {
    console.lines().filter_map(Progress::parse)
}

/// Where the node has got to, in words.
pub(crate) fn last_report(console: &str) -> Option<String> {
    Some(match reports(console).next_back()? {
        Progress::Step(step) => format!("at step {step}"),
        Progress::Retrying { step, cause } => format!("retrying step {step}: {cause}"),
        Progress::Failed { step, cause } => format!("failed at step {step}: {cause}"),
        Progress::KeysFetched => "has its keys".to_owned(),
        Progress::Done => "has finished its set-up".to_owned(),
    })
}

/// The step and the cause, if the node has given up, so that waiting longer is of no use.
pub(crate) fn certain_failure(console: &str) -> Option<(&str, &str)> {
    match reports(console).next_back()? {
        Progress::Failed { step, cause } => Some((step, cause)),
        _ => None,
    }
}

pub(crate) fn has_keys(console: &str) -> bool {
    reports(console).any(|report| report == Progress::KeysFetched)
}

/// The step `dns` follows a node's registration, which the first master's set-up of the cluster precedes.
pub(crate) fn has_registered(console: &str) -> bool {
    reports(console).any(|report| matches!(report, Progress::Step("dns") | Progress::Done))
}

pub(crate) fn keys_were_refused(console: &str) -> bool {
    !has_keys(console) && certain_failure(console).is_some_and(|(step, _)| step == "keys")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_newest_report_counts() {
        let failed = "keelstack: step keys\nlogin: keelstack: failed keys: 401\r\nnoise\n";
        assert_eq!(certain_failure(failed), Some(("keys", "401")));
        assert!(keys_were_refused(failed));
        let rebooted = format!("{failed}keelstack: step keys\nkeelstack: keys fetched\n");
        assert_eq!(certain_failure(&rebooted), None);
        assert!(has_keys(&rebooted) && !keys_were_refused(&rebooted));
    }
}
