//! The parts of a stored state that the Go extensions have in common: their map of strings, and Terraform's state
//! file. Terraform itself is never run.

use serde_json::Value;
use trowel_api::{
    json::{text_at, within_limits},
    text,
};
use trowel_cloud::{Error, Kind, Result, State};

/// How much of an unreadable state an error quotes.
const MAX_QUOTED_LENGTH: usize = 200;

pub struct TerraformFile(Value);

/// The map under `data`, without the keys of what has been deleted.
pub fn entries(stored: &Value) -> Result<State> {
    let mut state = State::new();
    for data in [&stored["Data"], &stored["data"]].into_iter().filter(|data| !data.is_null()) {
        let entries = data.as_object().ok_or_else(|| unknown("has data that is not a map".to_owned()))?;
        for (key, value) in entries {
            match value.as_str() {
                Some("" | "<deleted>") => {}
                Some(text) => {
                    state.insert(key.clone(), text.to_owned());
                }
                None => return Err(unknown(format!("has a value for {key:?} that is not a string"))),
            }
        }
    }
    Ok(state)
}

/// The error for a state that must be left as it is. `what` reads on from the field's name.
pub fn unknown(what: String) -> Error {
    let what = text::printable(&what, MAX_QUOTED_LENGTH);
    Kind::Platform
        .because(format!("status.state {what}, which this version of Trowel cannot read; it is left untouched"))
        .about("status.state")
}

/// The file inside Terraformer's `status.state`. Fails only for an unknown encoding.
pub fn terraformers_file(stored: &Value) -> Result<Vec<u8>> {
    let data = text_at(stored, "/data");
    match text_at(stored, "/encoding") {
        "none" => Ok(data.into()),
        // What is not base64 is no JSON either, and so reads as damaged.
        "base64" => Ok(text::from_base64(data).unwrap_or_else(|| data.into())),
        other => Err(unknown(format!("has the encoding {other:?}"))),
    }
}

impl TerraformFile {
    /// Passes over an empty file, and warns of a damaged one. Fails for a version that it does not know.
    pub fn read_all(files: &[Vec<u8>], warnings: &mut Vec<String>) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for file in files.iter().filter(|file| !file.trim_ascii().is_empty()) {
            let parsed = within_limits(file).ok().and_then(|()| serde_json::from_slice(file).ok());
            let parsed: Value = parsed.unwrap_or_default();
            match parsed["version"].as_u64() {
                Some(2..=4) => all.push(Self(parsed)),
                Some(version) => {
                    return Err(unknown(format!("or its ConfigMap holds a Terraform state of version {version}")));
                }
                None => warnings.push("Terraformer's state is damaged, so resources are found by name".to_owned()),
            }
        }
        Ok(all)
    }

    pub fn output(&self, name: &str) -> &Value {
        let holder = if self.0["version"] == 4 { &self.0 } else { &self.0["modules"][0] };
        &holder["outputs"][name]["value"]
    }

    /// The address of each resource, such as `aws_vpc.vpc`.
    pub fn addresses(&self) -> Vec<String> {
        let newer = self.resources().map(|it| format!("{}.{}", text_at(it, "/type"), text_at(it, "/name")));
        let older = self.0["modules"][0]["resources"].as_object().into_iter().flat_map(|all| all.keys().cloned());
        newer.chain(older).collect()
    }

    /// `Null` if there is no resource with this address.
    pub fn attributes(&self, address: &str) -> &Value {
        let has_address = |it: &&Value| address.split_once('.') == Some((text_at(it, "/type"), text_at(it, "/name")));
        match self.resources().find(has_address) {
            Some(resource) => &resource["instances"][0]["attributes"],
            None => &self.0["modules"][0]["resources"][address]["primary"]["attributes"],
        }
    }

    fn resources(&self) -> impl Iterator<Item = &Value> {
        self.0["resources"].as_array().into_iter().flatten()
    }
}
