//! Chooses what a sandbox will enforce, given what the system offers and what the policy asks for.

use serde::{Deserialize, Serialize};

// The first version of Landlock's ABI that covers each of these things.
const LANDLOCK_WITH_RENAMES: u8 = 2;
const LANDLOCK_WITH_TRUNCATION: u8 = 3;
const LANDLOCK_WITH_SIGNALS: u8 = 6;
const LANDLOCK_WITH_UNIX_SOCKETS: u8 = 9;

/// The sandbox mechanisms that work on this system.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct SystemSupport {
    /// The version of Landlock's ABI, or 0 if there is no Landlock.
    pub(super) landlock: u8,
    pub(super) seccomp: bool,
    pub(super) seatbelt: bool,
}

impl SystemSupport {
    /// Whether a command can be kept off the network, and from changing or emptying any file that it is not given.
    pub(super) fn can_confine_unasked_commands(self) -> bool {
        self.seatbelt || (self.landlock >= LANDLOCK_WITH_TRUNCATION && self.seccomp)
    }
}

/// The protocols with which a command can use this machine's loopback, while it is kept from all other addresses.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Loopback {
    #[default]
    Unavailable,
    Tcp,
    TcpAndUdp,
}

/// Whether the paths that policy denies are kept from a command.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum PathDenial {
    #[default]
    NothingDenied,
    Enforced,
    NotEnforced,
}

/// Something that a policy asks of the sandbox, and that this system cannot enforce in full.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[doc(hidden)]
pub enum SandboxGap {
    /// Under `auto` no command runs unasked.
    UnaskedCommands,
    /// A command whose network is local has none.
    Loopback,
    /// A command whose network is local has only TCP.
    LoopbackUdp,
    /// A command that is not a read can reach the paths that rules deny.
    DeniedPaths,
}

/// What the policy asks of one command's sandbox.
#[derive(Debug, Clone, Copy)]
pub(super) struct SandboxOptions {
    /// Whether the command must be refused if the system cannot confine it.
    pub(super) required: bool,
    /// Whether the mode is enforced, or the command relies on the sandbox. Where the system cannot both confine such a
    /// command and let ordinary work through, it is confined.
    pub(super) enforced: bool,
    /// Whether the command is to be kept off the network.
    pub(super) offline: bool,
}

/// The mechanisms that confine one command. It starts only if every one of them takes hold. The default is no sandbox.
///
/// The names of the fields are part of the guard's protocol.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SandboxLayers {
    /// The version of Landlock's ABI that the rules use, or 0 for no Landlock.
    pub(super) landlock: u8,
    pub(super) seccomp: bool,
    pub(super) seatbelt: bool,
    /// Whether the command is kept off the network.
    pub(super) offline: bool,
    /// What the command may use in place of the whole network. It is then not `offline`.
    pub(super) loopback: Loopback,
    /// Whether the command was meant to have loopback, even if the system cannot offer it.
    pub(super) wants_loopback: bool,
    /// Whether seccomp denies all Unix sockets, because this Landlock cannot tell one socket's path from another's.
    pub(super) no_unix_sockets: bool,
    pub(super) path_denial: PathDenial,
}

impl SandboxLayers {
    /// Returns `None` if a sandbox is required and the system offers too little.
    pub(super) fn choose(support: SystemSupport, options: SandboxOptions) -> Option<Self> {
        let SystemSupport { landlock, seccomp, seatbelt } = support;
        let SandboxOptions { required, enforced, offline } = options;
        let is_sufficient = seatbelt || (landlock > 0 && seccomp);
        if required && !is_sufficient {
            return None;
        }

        // The first version of Landlock forbids every rename between folders, which breaks ordinary work. So that
        // version is used only if the policy requires a sandbox or the mode is enforced.
        let landlock = if landlock >= LANDLOCK_WITH_RENAMES || required || enforced { landlock } else { 0 };
        let no_unix_sockets = enforced && seccomp && landlock < LANDLOCK_WITH_UNIX_SOCKETS;
        let offline = offline && (seccomp || seatbelt);
        Some(Self { landlock, seccomp, seatbelt, offline, no_unix_sockets, ..Self::default() })
    }

    /// Gives an offline command as much of loopback as is `available`. With none, it stays offline.
    pub(super) fn with_loopback(self, available: Loopback) -> Self {
        if !self.offline {
            return self;
        }
        Self { offline: available == Loopback::Unavailable, loopback: available, wants_loopback: true, ..self }
    }

    /// Returns the layers for a query that MELRA itself puts to the command's program.
    ///
    /// A query has no terminal to type into, so the seccomp filter is worth its cost only if it denies sockets.
    pub(crate) fn for_internal_query(self) -> Self {
        let offline = self.offline || self.wants_loopback;
        Self { seccomp: offline || self.no_unix_sockets, offline, loopback: Loopback::Unavailable, ..self }
    }

    pub(super) fn confines_files(self) -> bool {
        self.seatbelt || self.landlock > 0
    }

    /// Names what is enforced as a receipt shows it: the parts joined by `+`, or `none`.
    pub(crate) fn receipt_name(self) -> String {
        let Self { landlock, seccomp, seatbelt, offline, loopback, no_unix_sockets, path_denial, .. } = self;
        let parts = [
            ("landlock", landlock >= LANDLOCK_WITH_TRUNCATION),
            ("landlock-v1", landlock == 1),
            ("landlock-v2", landlock == 2),
            ("seccomp", seccomp),
            ("seatbelt", seatbelt),
            ("signals", seatbelt || landlock >= LANDLOCK_WITH_SIGNALS),
            ("sockets", seatbelt || landlock >= LANDLOCK_WITH_UNIX_SOCKETS || no_unix_sockets),
            ("network", offline),
            ("loopback", loopback == Loopback::TcpAndUdp),
            ("loopback-tcp", loopback == Loopback::Tcp),
            ("denied-paths", path_denial == PathDenial::Enforced),
            ("denied-paths-not-kept", path_denial == PathDenial::NotEnforced),
        ];
        let names: Vec<_> = parts.into_iter().filter(|(_, is_enforced)| *is_enforced).map(|(name, _)| name).collect();
        if names.is_empty() { "none".into() } else { names.join("+") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_receipt_names_only_what_the_system_can_hold() {
        let developer = SandboxOptions { required: false, enforced: false, offline: false };
        let declared = SandboxOptions { offline: true, ..developer };
        let enforced = SandboxOptions { required: true, enforced: true, offline: true };
        let linux = |landlock, seccomp| SystemSupport { landlock, seccomp, seatbelt: false };
        let mac = SystemSupport { seatbelt: true, ..SystemSupport::default() };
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
            (linux(0, false), SandboxOptions { required: true, ..developer }, None),
            (mac, enforced, Some("seatbelt+signals+sockets+network")),
        ];
        for (support, options, name) in cases {
            assert_eq!(
                SandboxLayers::choose(support, options).map(SandboxLayers::receipt_name).as_deref(),
                name,
                "{support:?} {options:?}"
            );
        }
    }

    #[test]
    fn a_local_network_that_cannot_be_enforced_is_no_network() {
        let support = SystemSupport { landlock: 3, seccomp: true, seatbelt: false };
        let options = SandboxOptions { required: false, enforced: false, offline: true };
        let name = |available| SandboxLayers::choose(support, options).unwrap().with_loopback(available).receipt_name();
        assert_eq!(name(Loopback::Unavailable), "landlock+seccomp+network");
        assert_eq!(name(Loopback::Tcp), "landlock+seccomp+loopback-tcp");
        assert_eq!(name(Loopback::TcpAndUdp), "landlock+seccomp+loopback");
    }

    #[test]
    fn every_unix_socket_is_shut_only_where_landlock_cannot_choose_and_the_mode_is_enforced() {
        let blocks_unix_sockets = |landlock, enforced| {
            let support = SystemSupport { landlock, seccomp: true, seatbelt: false };
            SandboxLayers::choose(support, SandboxOptions { required: true, enforced, offline: false })
                .unwrap()
                .no_unix_sockets
        };
        assert_eq!(
            [blocks_unix_sockets(8, true), blocks_unix_sockets(9, true), blocks_unix_sockets(8, false)],
            [true, false, false]
        );
    }
}
