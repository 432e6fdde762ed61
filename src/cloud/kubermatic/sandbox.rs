//! Keeps the examples away from the real AWS and Azure.
//!
//! No manifest says where those two clouds are, so an example is known by its credentials.

use trowel_kubermatic::Cloud;

use super::{Credentials, Input};
use crate::{Kind, Step, aws, azure};

const SECRET: &str = "sandbox-secret";

impl Credentials<'_> {
    /// Whether they are those of the simulated AWS or Azure. Neither real cloud gives out any of these values.
    pub fn belong_to_sandbox(self) -> bool {
        let values: &[_] = match self.cloud {
            Cloud::Aws => &[("accessKeyID", "AKIASANDBOX"), ("secretAccessKey", SECRET)],
            Cloud::Azure => &[("tenantID", "00000000-0000-0000-0000-00000000000a"), ("clientSecret", SECRET)],
            Cloud::OpenStack => &[],
        };
        values.iter().any(|(field, value)| self.optional(field).is_ok_and(|given| given.map(str::trim) == Some(value)))
    }
}

impl Input<'_> {
    /// Stops the pass if the sandbox's credentials would be sent to one of the real cloud's own URLs.
    pub fn keep_examples_local(&self, aws: &aws::Endpoints, azure: &azure::Endpoints) -> Step<()> {
        let has_real_url = match self.credentials.cloud {
            Cloud::Aws => aws.ec2.is_none() || aws.iam.is_none() || aws.sts.is_none(),
            Cloud::Azure => azure.login.is_none() || azure.resource_manager.is_none(),
            Cloud::OpenStack => false,
        };
        if has_real_url && self.credentials.belong_to_sandbox() {
            let error = Kind::Configuration.because("these are the sandbox's credentials, which no real cloud is sent");
            return Err(self
                .pass
                .stop(error.advice("give the Cluster real ones, or start the service with --sandbox")));
        }
        Ok(())
    }
}
