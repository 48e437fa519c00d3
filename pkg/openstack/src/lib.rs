//! Clusters on OpenStack: cloud assets, preflight, discovery and destroy.
