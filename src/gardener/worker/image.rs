//! Which image a pool boots: the CloudProfile's best fit, or else the one it booted before.
//!
//! The extensions for OpenStack and AWS list their images in the same way. Only the fields that identify one differ.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trowel_api::json::{self, FieldError, or_default};

use super::{Capabilities, MachineType, Pool};
use crate::{Cluster, Extension};

const ARCHITECTURE: &str = "architecture";
/// The architecture of an image or a region that states none.
pub const DEFAULT_ARCHITECTURE: &str = "amd64";

/// An entry of `machineImages` in the Worker's status.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default)]
pub struct Image {
    pub name: String,
    pub version: String,
    /// Its name in OpenStack's Glance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Its ID in Glance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Its ID on AWS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ami: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub architecture: Option<String>,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub capabilities: Capabilities,
}

pub struct Images<'a> {
    region: &'a str,
    offered: Vec<Offer>,
    /// The capabilities in order of importance, each with its values in order of preference.
    definitions: Vec<Definition>,
    /// Whether the CloudProfile defines capabilities. Otherwise it knows only architectures.
    uses_capabilities: bool,
    used_before: Vec<Image>,
}

#[derive(Deserialize)]
struct Definition {
    name: String,
    values: Vec<String>,
}

#[derive(Deserialize)]
struct Offer {
    name: String,
    #[serde(default, deserialize_with = "or_default")]
    versions: Vec<OfferedVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OfferedVersion {
    version: String,
    image: String,
    #[serde(deserialize_with = "or_default")]
    regions: Vec<Region>,
    #[serde(deserialize_with = "or_default")]
    capability_flavors: Vec<Flavor>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Flavor {
    image: String,
    #[serde(deserialize_with = "or_default")]
    regions: Vec<Region>,
    #[serde(deserialize_with = "or_default")]
    capabilities: Capabilities,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Region {
    name: String,
    id: String,
    ami: String,
    architecture: Option<String>,
}

impl<'a> Images<'a> {
    /// `used_before` are the images in the Worker's status.
    pub fn read(worker: &'a Extension, cluster: Cluster<'_>, used_before: Vec<Image>) -> Result<Self, FieldError> {
        let offered: Option<_> =
            json::decode("CloudProfile spec.providerConfig.machineImages", &cluster.profile_config()["machineImages"])?;
        let defined: Option<Vec<_>> =
            json::decode("CloudProfile spec.machineCapabilities", &cluster.profile()["machineCapabilities"])?;
        let defined = defined.filter(|defined| !defined.is_empty());
        let architectures = Definition {
            name: ARCHITECTURE.to_owned(),
            values: vec![DEFAULT_ARCHITECTURE.to_owned(), "arm64".to_owned()],
        };
        Ok(Self {
            region: &worker.spec.region,
            offered: offered.unwrap_or_default(),
            uses_capabilities: defined.is_some(),
            definitions: defined.unwrap_or(vec![architectures]),
            used_before,
        })
    }

    pub fn choose(&self, pool: &Pool, machine_type: &MachineType) -> Result<Image, FieldError> {
        let name = &pool.machine_image.name;
        let version = &pool.machine_image.version;
        let only_architecture =
            self.definitions.iter().find(|known| known.name == ARCHITECTURE && known.values.len() == 1);
        let architecture = only_architecture.map_or(pool.architecture(), |known| &known.values[0]);
        let mut machine = machine_type.capabilities.clone();
        machine.entry(ARCHITECTURE.to_owned()).or_insert(vec![architecture.to_owned()]);
        let fits = |image: &Image| {
            (&image.name, &image.version) == (name, version) && self.are_compatible(&image.capabilities, &machine)
        };

        let mut best = self.preferred(self.offers(name, version).filter(fits).collect());
        let fault = if best.is_empty() { "has no image for" } else { "has several equally good images for" };
        let image = if best.len() == 1 { best.pop() } else { None };
        let image = image.or_else(|| self.used_before.iter().cloned().map(Image::by_capabilities).find(fits));
        let image = image.ok_or_else(|| {
            let architecture = machine[ARCHITECTURE].join(", ");
            let region = self.region;
            FieldError::new(
                "machineImage",
                format!("the CloudProfile {fault} {name} {version} on {architecture} in the region {region}"),
            )
        })?;
        Ok(if self.uses_capabilities { image } else { image.by_architecture() })
    }

    /// The images of this name and version that exist in the region.
    fn offers(&self, name: &str, version: &str) -> impl Iterator<Item = Image> {
        let versions = self.offered.iter().filter(move |offer| offer.name == name).flat_map(|offer| &offer.versions);
        let flavors = versions.filter(move |offered| offered.version == version).flat_map(OfferedVersion::flavors);
        flavors.filter_map(|flavor| self.image_in_region(name, version, flavor))
    }

    /// Refers to the image by its ID in the region, or else by its name in Glance. Returns `None` if it has neither.
    fn image_in_region(&self, name: &str, version: &str, flavor: Flavor) -> Option<Image> {
        let mut image = Image {
            name: name.to_owned(),
            version: version.to_owned(),
            capabilities: flavor.capabilities,
            ..Image::default()
        };
        match flavor.regions.into_iter().rfind(|region| region.name == self.region) {
            Some(region) if !region.ami.is_empty() => image.ami = Some(region.ami),
            Some(region) if !region.id.is_empty() => image.id = Some(region.id),
            _ if !flavor.image.is_empty() => image.image = Some(flavor.image),
            _ => return None,
        }
        Some(image)
    }

    fn are_compatible(&self, image: &Capabilities, machine: &Capabilities) -> bool {
        self.definitions.iter().all(|known| known.among(image).iter().any(|value| known.among(machine).contains(value)))
    }

    /// Goes through the values in order of preference, and keeps only the images that have each, unless none does.
    fn preferred(&self, mut images: Vec<Image>) -> Vec<Image> {
        for known in &self.definitions {
            for value in &known.values {
                let has_it = |image: &Image| known.among(&image.capabilities).contains(value);
                if images.iter().any(has_it) {
                    images.retain(has_it);
                }
            }
        }
        images
    }
}

impl Definition {
    /// The values of this capability that `capabilities` supports.
    fn among<'a>(&'a self, capabilities: &'a Capabilities) -> &'a [String] {
        capabilities.get(&self.name).unwrap_or(&self.values)
    }
}

impl OfferedVersion {
    /// Without `capabilityFlavors`, it has one for each architecture of its regions.
    fn flavors(&self) -> Vec<Flavor> {
        if !self.capability_flavors.is_empty() {
            return self.capability_flavors.clone();
        }
        let mut by_architecture: BTreeMap<&str, Vec<Region>> = BTreeMap::new();
        if self.regions.is_empty() {
            by_architecture.insert(DEFAULT_ARCHITECTURE, Vec::new());
        }
        for region in &self.regions {
            by_architecture
                .entry(region.architecture.as_deref().unwrap_or(DEFAULT_ARCHITECTURE))
                .or_default()
                .push(region.clone());
        }
        let flavor =
            |(architecture, regions)| Flavor { image: self.image.clone(), regions, capabilities: only(architecture) };
        by_architecture.into_iter().map(flavor).collect()
    }
}

impl Image {
    /// The labels by which a MachineClass names it. A label's value cannot hold a `+`.
    pub fn labels(&self) -> BTreeMap<&'static str, String> {
        if self.name.is_empty() || self.version.is_empty() {
            return BTreeMap::new();
        }
        [("operatingSystemName", self.name.clone()), ("operatingSystemVersion", self.version.replace('+', "_"))].into()
    }

    pub fn states_architecture(&self) -> bool {
        self.architecture.is_some() || self.capabilities.get(ARCHITECTURE).is_some_and(|values| !values.is_empty())
    }

    fn by_capabilities(mut self) -> Self {
        let architecture = self.architecture.take();
        if self.capabilities.is_empty() {
            self.capabilities = only(architecture.as_deref().unwrap_or(DEFAULT_ARCHITECTURE));
        }
        self
    }

    pub fn by_architecture(mut self) -> Self {
        let stated =
            std::mem::take(&mut self.capabilities).remove(ARCHITECTURE).and_then(|values| values.into_iter().next());
        Self { architecture: self.architecture.or(stated), ..self }
    }
}

fn only(architecture: &str) -> Capabilities {
    [(ARCHITECTURE.to_owned(), vec![architecture.to_owned()])].into()
}
