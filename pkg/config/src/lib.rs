//! install-config.yaml and metadata.json: types, defaults, validation and schema.
