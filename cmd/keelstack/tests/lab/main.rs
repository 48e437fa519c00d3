//! Tests against the lab's real OpenStack. Run them with `hack/test`.

mod client;
mod support;
