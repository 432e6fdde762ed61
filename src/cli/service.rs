//! The flags that say which service a command calls: one at a URL, or one inside the process.

use std::net::SocketAddr;

use trowel::registry::Settings;
use trowel_api::client::Client;

use super::{link::Calling, manifests::Manifests, sandbox, settings};

#[derive(clap::Args)]
pub struct Choice {
    /// The service, such as http://127.0.0.1:50051 [default: one inside this process]
    #[arg(long, env = "TROWEL_SERVICE", value_name = "URL", conflicts_with_all = ["config", "metal_config"])]
    service: Option<String>,
    #[command(flatten)]
    settings: settings::Files,
    /// Where the simulated AWS and Azure are, for manifests with the sandbox's credentials
    #[arg(long, env = "TROWEL_SANDBOX_LISTEN", value_name = "ADDR", default_value = sandbox::ADDRESS)]
    sandbox_listen: SocketAddr,
    #[command(flatten)]
    link: Calling,
}

impl Choice {
    /// `standing_alone` are the manifests, if they are all that the command works on.
    /// `adjust` has the last word on the settings of a service inside the process.
    pub fn client(
        &self,
        standing_alone: Option<&Manifests>,
        adjust: impl FnOnce(&mut Settings),
    ) -> anyhow::Result<Client> {
        if let Some(address) = &self.service {
            return self.link.client(address, &mut Default::default());
        }
        let mut settings = self.settings.read()?;
        if standing_alone.is_some_and(sandbox::is_meant_by) {
            sandbox::point_at_address(self.sandbox_listen, &mut settings)?;
        }
        adjust(&mut settings);
        settings::complete_from_environment(&mut settings)?;
        Ok(settings.service(&mut Default::default()).in_process())
    }
}
