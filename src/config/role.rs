//! What a token or a user may do.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Monitor,
    Viewer,
    Operator,
    Sender,
}

pub const ROLES: [(&str, Role); 4] =
    [("viewer", Role::Viewer), ("operator", Role::Operator), ("sender", Role::Sender), ("monitor", Role::Monitor)];
pub const CONSOLE_ROLES: [(&str, Role); 3] = [ROLES[0], ROLES[1], ROLES[3]];

impl Role {
    pub fn as_str(self) -> &'static str {
        ROLES.iter().find(|(_, role)| *role == self).map_or("", |(name, _)| name)
    }
}
