//! The part of the crash sweep that is the same for every provider of both platforms: writes that land late,
//! and reads that are stale. Each provider's own `crash_sweep` has the requests that fail.

mod cluster;
mod late_writes;
mod stale_reads;

/// Defines `mod $name` with a test for each kind of cluster, from each `async fn $name(variant: Variant)`.
macro_rules! for_every_variant {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use $crate::{crash_sweep::cluster::Variant, support::aws::shoot::Setup};

            #[tokio::test]
            async fn openstack() {
                super::$name(Variant::OpenStack).await;
            }

            #[tokio::test]
            async fn openstack_with_pools_and_shares() {
                super::$name(Variant::OpenStackWithPoolsAndShares).await;
            }

            #[tokio::test]
            async fn openstack_in_the_users_network() {
                super::$name(Variant::OpenStackInUsersNetwork).await;
            }

            #[tokio::test]
            async fn metal() {
                super::$name(Variant::Metal).await;
            }

            #[tokio::test]
            async fn aws_with_everything() {
                super::$name(Variant::Aws(Setup::Everything)).await;
            }

            #[tokio::test]
            async fn aws_in_the_users_vpc() {
                super::$name(Variant::Aws(Setup::UsersVpc)).await;
            }

            #[tokio::test]
            async fn kubermatic_aws() {
                super::$name(Variant::Kubermatic("aws")).await;
            }

            #[tokio::test]
            async fn kubermatic_azure() {
                super::$name(Variant::Kubermatic("azure")).await;
            }

            #[tokio::test]
            async fn kubermatic_openstack() {
                super::$name(Variant::Kubermatic("openstack")).await;
            }
        }
    )*};
}
use for_every_variant;
