//! The labels and tags that say whose a network, a machine or an IP is.

use trowel_cloud::{Kind, Result};

/// A label's key, and the start of the key of every tag that names a cluster.
pub const CLUSTER: &str = "cluster.metal-stack.io/id";
const MACHINE: &str = "machine.metal-stack.io/id=";

/// A cluster, by its Shoot's UID. It is never empty, which would match anybody's.
#[derive(Clone, Copy)]
pub struct Owner<'a>(&'a str);

impl<'a> Owner<'a> {
    /// Fails if the Shoot has no UID.
    pub fn new(shoot_uid: Option<&'a str>) -> Result<Self> {
        let missing =
            || Kind::Platform.because("Shoot metadata.uid: is required, since it marks what is the cluster's");
        shoot_uid.filter(|uid| !uid.is_empty()).map(Self).ok_or_else(missing)
    }

    pub fn uid(self) -> &'a str {
        self.0
    }

    /// The tag on the cluster's nodes and firewalls.
    pub fn machine_tag(self) -> String {
        format!("{CLUSTER}={}", self.0)
    }

    pub fn egress_tag(self) -> String {
        format!("{CLUSTER}/egress={}", self.0)
    }

    /// Also true of a load balancer's tag, whose value is `<UID>/<namespace>/<service>`.
    pub fn owns(self, tag: &str) -> bool {
        cluster_in(tag) == Some(self.0)
    }

    /// Whether the tag shows that a machine or another cluster uses the IP.
    pub fn must_share(self, tag: &str) -> bool {
        machine_in(tag).is_some() || (tag.starts_with(CLUSTER) && !self.owns(tag))
    }
}

pub fn machine_in(tag: &str) -> Option<&str> {
    tag.strip_prefix(MACHINE)
}

/// The UID of the cluster that a tag names.
pub fn cluster_in(tag: &str) -> Option<&str> {
    let (key, value) = tag.strip_prefix(CLUSTER)?.split_once('=')?;
    if !key.is_empty() && !key.starts_with('/') {
        return None;
    }
    value.split('/').next()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_tag_belongs_to_exactly_the_cluster_that_it_names(
            ours in "[ab]{1,3}", named in "[ab]{1,3}", key in "(|/egress|/namespace/service)", rest in "(/[ab=]{0,3}){0,2}",
        ) {
            let owner = Owner(&ours);
            let tag = format!("{CLUSTER}{key}={named}{rest}");
            prop_assert_eq!((owner.owns(&tag), owner.must_share(&tag)), (ours == named, ours != named));
            let users = format!("team={ours}");
            prop_assert!(!owner.owns(&users) && !owner.must_share(&users));
        }
    }
}
