//! A Gardener Shoot on AWS.

pub mod infrastructure;
pub mod worker;

/// The API version of every `providerConfig`, `providerStatus` and `state`.
const API_VERSION: &str = "aws.provider.extensions.gardener.cloud/v1alpha1";
