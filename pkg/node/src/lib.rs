//! What runs on the nodes: PKI, manifests and user data.
