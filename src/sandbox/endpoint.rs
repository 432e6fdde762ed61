//! The two listeners at which a request can arrive.

#[derive(Clone, Copy, PartialEq)]
pub enum Endpoint {
    /// The listener for the client under test, whose requests can be recorded, delayed and made to fail.
    Main,
    /// The listener for arranging and inspecting a cloud. See [`crate::Simulator::open_back_door`].
    BackDoor,
}
