//! The asset graph, its executor and the cluster directory.
