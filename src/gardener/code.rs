//! Gardener's error codes, as far as Trowel sets them.

/// In the order of their names, which is the order that Gardener's extensions report them in.
///
/// `ERR_INFRA_RATE_LIMITS_EXCEEDED` is missing on purpose: it parks the Shoot for ten minutes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Code {
    ConfigurationProblem,
    Dependencies,
    QuotaExceeded,
    ResourcesDepleted,
    Unauthenticated,
    Unauthorized,
    RetryableConfigurationProblem,
    RetryableDependencies,
}

impl Code {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::ConfigurationProblem => "ERR_CONFIGURATION_PROBLEM",
            Self::Dependencies => "ERR_INFRA_DEPENDENCIES",
            Self::QuotaExceeded => "ERR_INFRA_QUOTA_EXCEEDED",
            Self::ResourcesDepleted => "ERR_INFRA_RESOURCES_DEPLETED",
            Self::Unauthenticated => "ERR_INFRA_UNAUTHENTICATED",
            Self::Unauthorized => "ERR_INFRA_UNAUTHORIZED",
            Self::RetryableConfigurationProblem => "ERR_RETRYABLE_CONFIGURATION_PROBLEM",
            Self::RetryableDependencies => "ERR_RETRYABLE_INFRA_DEPENDENCIES",
        }
    }
}
