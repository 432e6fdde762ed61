//! The files that configure the service, whether it runs on its own or inside a command.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use trowel::registry::Settings;
use trowel_metal::ControllerConfig;

use super::{
    documents::{self, Document},
    fields,
};

#[derive(clap::Args)]
pub struct Files {
    /// The service's settings, in YAML or JSON
    #[arg(long, env = "TROWEL_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The ControllerConfiguration of metal-stack's Go extension, as it is
    #[arg(long, env = "TROWEL_METAL_CONFIG", value_name = "FILE")]
    metal_config: Option<PathBuf>,
}

impl Files {
    pub fn read(&self) -> anyhow::Result<Settings> {
        let mut settings = Settings::default();
        if let Some(file) = &self.config
            && let Some(document) = one_document(file)?
        {
            settings = Settings::decode(document.value).context(document.source)?;
        }
        if let Some(file) = &self.metal_config {
            let document = one_document(file)?.with_context(|| format!("{}: is empty", file.display()))?;
            fields::check(std::slice::from_ref(&document))?;
            settings.metal = ControllerConfig::read(&document.value).context(document.source)?;
        }
        Ok(settings)
    }
}

/// Call it last, since the settings and the sandbox win over the environment.
pub fn complete_from_environment(settings: &mut Settings) -> anyhow::Result<()> {
    settings.aws.complete_from(|name| std::env::var(name).ok()).map_err(anyhow::Error::msg)
}

fn one_document(file: &Path) -> anyhow::Result<Option<Document>> {
    let mut documents = documents::read(file)?.into_iter();
    match (documents.next(), documents.next()) {
        (_, Some(second)) => bail!("{}: the settings must be one document", second.source),
        (first, None) => Ok(first),
    }
}
