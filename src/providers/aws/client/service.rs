//! The AWS services that Trowel calls.

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Ec2,
    Iam,
    Sts,
    /// Classic load balancers.
    Elb,
    /// Network and application load balancers.
    ElbV2,
    Efs,
}

impl Service {
    pub(super) fn api_version(self) -> &'static str {
        match self {
            Self::Ec2 => "2016-11-15",
            Self::Iam => "2010-05-08",
            Self::Sts => "2011-06-15",
            Self::Elb => "2012-06-01",
            Self::ElbV2 => "2015-12-01",
            Self::Efs => "2015-02-01",
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Ec2 => "EC2",
            Self::Iam => "IAM",
            Self::Sts => "STS",
            Self::Elb => "ELB",
            Self::ElbV2 => "ELBv2",
            Self::Efs => "EFS",
        }
    }

    /// Its name in signatures, and in the name of its host.
    pub(super) fn signing_name(self) -> &'static str {
        match self {
            Self::Ec2 => "ec2",
            Self::Iam => "iam",
            Self::Sts => "sts",
            Self::Elb | Self::ElbV2 => "elasticloadbalancing",
            Self::Efs => "elasticfilesystem",
        }
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
