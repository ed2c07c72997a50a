//! What will be enforced, given what the system has and what the policy wants.

use serde::{Deserialize, Serialize};

/// The versions of Landlock that first cover each of these.
const RENAMES: u8 = 2;
const TRUNCATION: u8 = 3;
const SIGNALS: u8 = 6;
const UNIX_SOCKETS: u8 = 9;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Support {
    /// Its ABI version, or 0.
    pub(super) landlock: u8,
    pub(super) seccomp: bool,
    pub(super) seatbelt: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Wish {
    pub(super) required: bool,
    /// Where the system cannot both confine and let ordinary work through, confine.
    pub(super) enforced: bool,
    pub(super) offline: bool,
}

/// A command starts only if every one of these took hold. The default is no sandbox.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Layers {
    pub(super) landlock: u8,
    pub(super) seccomp: bool,
    pub(super) seatbelt: bool,
    pub(super) offline: bool,
    /// For a Landlock that cannot tell one socket's path from another's.
    pub(super) no_unix_sockets: bool,
}

impl Layers {
    /// `None` if a sandbox is required and the system has too little.
    pub(super) fn choose(support: Support, Wish { required, enforced, offline }: Wish) -> Option<Self> {
        let Support { landlock, seccomp, seatbelt } = support;
        if required && !(seatbelt || landlock > 0 && seccomp) {
            return None;
        }
        // The first version forbids every rename between folders, which nobody should meet unasked.
        let landlock = if landlock >= RENAMES || required || enforced { landlock } else { 0 };
        let no_unix_sockets = enforced && seccomp && landlock < UNIX_SOCKETS;
        Some(Self { landlock, seccomp, seatbelt, offline: offline && (seccomp || seatbelt), no_unix_sockets })
    }

    /// For a helper that is given no terminal to type into, so that a filter is worth its cost only for sockets.
    pub(crate) fn for_a_helper(self) -> Self {
        Self { seccomp: self.offline || self.no_unix_sockets, ..self }
    }

    pub(super) fn confines_files(self) -> bool {
        self.seatbelt || self.landlock > 0
    }

    /// As a receipt shows it.
    pub(crate) fn name(self) -> String {
        let Self { landlock, seccomp, seatbelt, offline, no_unix_sockets } = self;
        let parts = [
            (landlock >= TRUNCATION, "landlock"),
            (landlock == 1, "landlock-v1"),
            (landlock == 2, "landlock-v2"),
            (seccomp, "seccomp"),
            (seatbelt, "seatbelt"),
            (seatbelt || landlock >= SIGNALS, "signals"),
            (seatbelt || landlock >= UNIX_SOCKETS || no_unix_sockets, "sockets"),
            (offline, "network"),
        ];
        let held: Vec<_> = parts.into_iter().filter_map(|(holds, name)| holds.then_some(name)).collect();
        if held.is_empty() { "none".into() } else { held.join("+") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_receipt_names_only_what_the_system_can_hold() {
        let developer = Wish { required: false, enforced: false, offline: false };
        let declared = Wish { offline: true, ..developer };
        let enforced = Wish { required: true, enforced: true, offline: true };
        let linux = |landlock, seccomp| Support { landlock, seccomp, seatbelt: false };
        let mac = Support { seatbelt: true, ..Support::default() };
        let cases = [
            (linux(9, true), developer, Some("landlock+seccomp+signals+sockets")),
            (linux(9, true), enforced, Some("landlock+seccomp+signals+sockets+network")),
            (linux(8, true), developer, Some("landlock+seccomp+signals")),
            (linux(6, true), enforced, Some("landlock+seccomp+signals+sockets+network")),
            (linux(5, true), enforced, Some("landlock+seccomp+sockets+network")),
            (linux(3, true), declared, Some("landlock+seccomp+network")),
            (linux(2, true), developer, Some("landlock-v2+seccomp")),
            (linux(1, true), developer, Some("seccomp")),
            (linux(1, true), enforced, Some("landlock-v1+seccomp+sockets+network")),
            (linux(0, true), declared, Some("seccomp+network")),
            (linux(0, true), enforced, None),
            (linux(9, false), declared, Some("landlock+signals+sockets")),
            (linux(9, false), enforced, None),
            (linux(0, false), declared, Some("none")),
            (linux(0, false), Wish { required: true, ..developer }, None),
            (mac, enforced, Some("seatbelt+signals+sockets+network")),
        ];
        for (support, wish, name) in cases {
            assert_eq!(Layers::choose(support, wish).map(Layers::name).as_deref(), name, "{support:?} {wish:?}");
        }
    }

    #[test]
    fn every_unix_socket_is_shut_only_where_landlock_cannot_choose_and_the_mode_is_enforced() {
        let shuts = |landlock, enforced| {
            let support = Support { landlock, seccomp: true, seatbelt: false };
            Layers::choose(support, Wish { required: true, enforced, offline: false }).unwrap().no_unix_sockets
        };
        assert_eq!([shuts(8, true), shuts(9, true), shuts(8, false)], [true, false, false]);
    }
}
