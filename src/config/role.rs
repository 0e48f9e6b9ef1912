//! What a token or a user may do.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Viewer,
    Operator,
    Sender,
}

pub const ROLES: [(&str, Role); 3] = [("viewer", Role::Viewer), ("operator", Role::Operator), ("sender", Role::Sender)];
pub const CONSOLE_ROLES: [(&str, Role); 2] = [ROLES[0], ROLES[1]];
