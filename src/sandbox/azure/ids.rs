//! Comparing the names and IDs of resources.

/// The one subscription that exists.
pub const SUBSCRIPTION: &str = "00000000-0000-0000-0000-00000000000b";

/// Azure preserves the case of names and IDs, but ignores it when comparing them.
pub fn same(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other)
}

/// Whether `id` is `outer` or something in it.
pub fn is_within(id: &str, outer: &str) -> bool {
    id.split_at_checked(outer.len())
        .is_some_and(|(start, rest)| same(start, outer) && (rest.is_empty() || rest.starts_with('/')))
}
