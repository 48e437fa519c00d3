//! The workflows, written once for all platforms.
