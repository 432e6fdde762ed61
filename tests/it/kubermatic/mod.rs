//! `ClusterActuator` over gRPC, on each of Kubermatic's clouds.

mod aws;
mod aws_and_azure_delays;
mod azure;
mod bad_input;
mod command_line;
mod crash_sweep;
mod elsewhere;
mod late_repairs;
mod life;
mod migrations;
mod narrowing;
mod node_ports;
mod openstack;
mod routers;
mod slow_openstack;
mod tolerance;

/// Defines `mod $name` with a test for each cloud and each server that stands for it, from each
/// `async fn $name(site: Site)`.
macro_rules! on_every_cloud {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use crate::support::{aws::Aws, cloud::Cloud, kubermatic::Site};

            #[tokio::test]
            async fn aws() {
                super::$name(Site::simulated("aws").await).await;
            }

            #[tokio::test]
            async fn azure() {
                super::$name(Site::simulated("azure").await).await;
            }

            #[tokio::test]
            async fn openstack() {
                super::$name(Site::simulated("openstack").await).await;
            }

            #[tokio::test]
            #[ignore = "needs moto: run scripts/test"]
            async fn moto() {
                super::$name(Site::on_aws(Aws::moto().await).await).await;
            }

            #[tokio::test]
            #[ignore = "needs OpenStack: run scripts/test"]
            async fn real() {
                super::$name(Site::on_openstack(Cloud::real().await).await).await;
            }
        }
    )*};
}
pub(crate) use on_every_cloud;
