//! Calls that only one or two services have.

mod compute;
mod image;
mod object_store;
mod quotas;
