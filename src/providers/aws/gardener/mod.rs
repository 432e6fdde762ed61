//! Gardener's Infrastructure and Worker on AWS.

pub mod infrastructure;

pub const API_VERSION: &str = "aws.provider.extensions.gardener.cloud/v1alpha1";
