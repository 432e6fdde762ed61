//! The settings of the simulated AWS.

#[derive(Clone, Default)]
pub struct Options {
    /// The longest page of any list, whatever the caller asks for.
    pub page_size: Option<usize>,
    /// The quota for roles and for instance profiles, which is reported but not enforced. `None` means 1,000.
    pub iam_quota: Option<usize>,
}
