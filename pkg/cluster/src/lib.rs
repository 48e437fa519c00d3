//! The platform interface, and talking to a cluster.
