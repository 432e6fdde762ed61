//! Who works in AWS. Each platform fills this in from its own objects.

pub struct Login<'a> {
    pub access_key_id: &'a str,
    pub secret_access_key: &'a str,
    /// If there is one, the keys serve only to assume it.
    pub role: Option<AssumedRole<'a>>,
    /// What to check if AWS refuses the keys.
    pub advice: String,
}

pub struct AssumedRole<'a> {
    pub arn: &'a str,
    pub external_id: Option<&'a str>,
    /// The field that names it, for errors.
    pub source: &'static str,
}
