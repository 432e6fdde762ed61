//! Who works in AWS. Each platform fills this in from its own objects.

pub struct Login<'a> {
    pub proof: Proof<'a>,
    /// If there is one, the proof serves only to assume it.
    pub role: Option<AssumedRole<'a>>,
    /// What to check if AWS refuses the keys.
    pub advice: String,
}

pub enum Proof<'a> {
    Keys {
        access_key_id: &'a str,
        secret_access_key: &'a str,
    },
    /// A token of an identity provider that the role trusts.
    WebIdentity(&'a str),
}

pub struct AssumedRole<'a> {
    pub arn: &'a str,
    pub external_id: Option<&'a str>,
    /// The field that names it, for errors.
    pub source: &'static str,
}
