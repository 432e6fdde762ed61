//! The list of Trowel's providers. `docs/development/adding-a-provider.md` says what else a new cloud needs.

use std::sync::{Arc, LazyLock};

use prometheus_client::registry::Registry;
use serde::de::DeserializeOwned;
use serde_json::Value;
use trowel_actuator::Providers;
use trowel_api::json::{self, FieldError};
use trowel_cloud::Transport;
use trowel_service::Service;

/// The service's settings, and each provider's section of them.
#[derive(Clone, Default)]
pub struct Settings {
    pub service: trowel_service::Settings,
    pub openstack: trowel_openstack::Settings,
    /// It comes from a file of its own.
    pub metal: trowel_metal::ControllerConfig,
    pub aws: trowel_aws::Endpoints,
    pub azure: trowel_azure::Endpoints,
}

impl Settings {
    /// Decodes the settings file. What is no provider's section is the service's own.
    pub fn decode(mut file: Value) -> Result<Self, FieldError> {
        Ok(Self {
            openstack: take_section(&mut file, "openstack")?,
            metal: Default::default(),
            aws: take_section(&mut file, "aws")?,
            azure: take_section(&mut file, "azure")?,
            service: json::decode("", &file)?,
        })
    }

    pub fn service(&self, metrics: &mut Registry) -> Service {
        Service::new(&self.service, self.providers(), metrics)
    }

    fn providers(&self) -> Providers {
        let transport = Arc::new(Transport::new(self.service.cloud_request_timeout));
        let max_tokens = self.service.max_tokens;
        Providers::new(vec![
            trowel_openstack::provider(self.openstack.clone(), transport.clone(), max_tokens),
            trowel_metal::provider(self.metal.clone(), transport.clone()),
            trowel_aws::provider(self.aws.clone(), transport.clone(), max_tokens),
            trowel_azure::provider(self.azure.clone(), transport, max_tokens),
        ])
    }
}

/// The providers with their default settings, for questions that need no cloud, such as which kinds one reads.
pub fn providers() -> &'static Providers {
    static PROVIDERS: LazyLock<Providers> = LazyLock::new(|| Settings::default().providers());
    &PROVIDERS
}

fn take_section<T: Default + DeserializeOwned>(file: &mut Value, key: &str) -> Result<T, FieldError> {
    match file.as_object_mut().and_then(|sections| sections.remove(key)) {
        None | Some(Value::Null) => Ok(T::default()),
        Some(section) => json::decode(key, &section),
    }
}
