//! Programs that describe or change this machine: its packages, services, users, processes and disks.

use crate::policy::commands::{
    programs::{readers::system, row::*},
    released_reads,
};

pub(super) const ROWS: &[Row] = &[
    read_only(
        "whoami id groups uname arch nproc uptime tty logname who users w free vmstat lscpu lsblk locale getconf ps \
        pgrep pidof pstree printenv sw_vers",
        &[TEXT],
    )
    .examples(&["ps aux => read", "uname -a => read"]),
    read_only("which whereis", &[TEXT]).examples(&["which -a git => read"]),
    read_only("tasklist", &[TEXT])
        .reader(system::read_tasklist)
        .released(Released::ReadIf(released_reads::tasklist))
        .examples(&["tasklist /svc => read", "tasklist /s host => network"]),
    checked_read("date", &[TEXT])
        .reader(system::read_date)
        .options(&[
            text("-s --set").raise_to(SYSTEM),
            text("-d -v --date --rfc-3339"),
            text("-I --iso-8601").optional(),
            reads("-f --file"),
            lists("-r --reference"),
            switches("-j -R -u --rfc-email --universal --utc"),
        ])
        .examples(&["date -u -d yesterday +%F => read", "date -s now => system_change", "date 0101 => system_change"]),
    checked_read("hostname", &[TEXT])
        .reader(system::read_hostname)
        .options(&[switches("-d -f -I -i -s --fqdn --short"), reads("-F --file").raise_to(SYSTEM)])
        .examples(&["hostname -f => read", "hostname a => system_change"]),
    row("lsof ss netstat top htop journalctl dmesg apt-cache dpkg-query man", FILES)
        .operands(&[TEXT])
        .options(&[switches("--clear --vacuum-files --vacuum-size --vacuum-time").raise_to(SYSTEM)])
        .examples(&["journalctl --vacuum-time=1s => system_change", "lsof -i :3000 => files"]),
    row("apt apt-get brew", SYSTEM)
        .options(&[
            text("-o -t"),
            switches("-q -y --no-install-recommends --quiet --yes"),
            switches("--dry-run --simulate").lower_to(NETWORK),
            switches("--cellar --prefix --repository").routine(),
        ])
        .subcommands(&[
            row("list show policy depends rdepends deps leaves help", FILES).operands(&[TEXT]),
            row("search info outdated download source changelog", NETWORK),
            routine("install reinstall update upgrade build-dep clean autoclean cleanup tap link doctor config"),
            row("bundle", SYSTEM).routine().subcommands(&[row("cleanup", SYSTEM)]),
            row("services", SYSTEM).subcommands(&[routine("list info")]),
        ])
        .released(PACKAGE_MANAGER)
        .examples(&[
            "apt-get install -y a => system_change; routine",
            "apt-get purge a => system_change",
            "brew services stop a => system_change",
            "apt list --installed => files",
            "brew info a => network",
        ]),
    row("aptitude dnf yum zypper apk snap flatpak port choco winget scoop nix-env pyenv rbenv asdf", SYSTEM)
        .options(&[switches("-q -y --no-cache"), switches("-i --install").routine()])
        .subcommands(&[
            row("list ls show versions version current which where help init local prefix root", FILES)
                .operands(&[TEXT]),
            row("search info provides", NETWORK),
            routine("install|in add update upgrade refresh makecache global shell set rehash reshim plugin virtualenv"),
            runner("exec", FILES),
        ])
        .examples(&[
            "dnf -y install a => system_change; routine",
            "dnf remove a => system_change",
            "pyenv versions => files",
        ]),
    row("dpkg", SYSTEM)
        .options(&[
            switches("-c -I -L -l -S -s --get-selections --list --print-architecture --status").lower_to(FILES),
            switches("-i --install").routine(),
        ])
        .examples(&["dpkg -i a.deb => system_change; routine", "dpkg -P a => system_change", "dpkg -l => files"]),
    row("rpm", SYSTEM)
        .options(&[switches("-q --query").lower_to(FILES), switches("-i -U --install --upgrade").routine()])
        .examples(&["rpm -qa => files"]),
    row("pacman yay", SYSTEM)
        .options(&[switches("-Q --query").lower_to(FILES), switches("-S --sync").routine()])
        .examples(&["pacman -Syu => system_change; routine", "pacman -R a => system_change"]),
    row("systemctl launchctl supervisorctl timedatectl hostnamectl loginctl", SYSTEM)
        .options(&[
            text("-p -t --property --state --type"),
            switches("-a -l -q --all --full --no-pager --quiet --user"),
        ])
        .subcommands(&[row("status show cat list* is-* print", FILES).operands(&[TEXT])])
        .examples(&["systemctl --user restart a => system_change", "systemctl is-active a => files"]),
    row("service", SYSTEM)
        .options(&[switches("--status-all").routine()])
        .subcommands(&[row("*", SYSTEM).subcommands(&[row("status", FILES)])])
        .examples(&["service a stop => system_change", "service a status => files"]),
    row("crontab", SYSTEM)
        .operands(&[READ])
        .options(&[switches("-l").lower_to(FILES), text("-u")])
        .examples(&["crontab a => system_change; read a", "crontab -l => files"]),
    routine("kill").operands(&[TEXT]).runs_no_code().single_dash_options().reader(system::read_kill).examples(&[
        "kill -9 12 => system_change; routine",
        "kill -1 12 => system_change; routine",
        "kill -9 -1 => system_change",
        "kill 1 => system_change",
        "kill -0 12 => files",
        "kill %1 => files",
    ]),
    routine("pkill killall")
        .options(&[text("-F -G -g -P -s -t -U -u --parent --pidfile --signal --user")])
        .single_dash_options()
        .reader(system::read_kill_by_name)
        .examples(&[
            "pkill -f 'vite --port 1' => system_change; routine",
            "pkill -TERM -u me => system_change",
            "pkill -f . => system_change",
            "killall sshd => system_change",
        ]),
    routine("open xdg-open").examples(&["open a.html => system_change; routine"]),
    row("fuser", FILES)
        .operands(&[TEXT])
        .options(&[switches("-k --kill").routine(), switches("-m --mount").not_routine()])
        .examples(&["fuser -k 3000/tcp => system_change; routine", "fuser -km /home => system_change"]),
    row("mount", FILES).reader(system::read_mount).examples(&["mount => files", "mount -a => system_change"]),
    row("sysctl", FILES).operands(&[TEXT]).reader(system::read_sysctl).examples(&["sysctl a.b=1 => system_change"]),
    row("ip", FILES)
        .operands(&[TEXT])
        .single_dash_options()
        .subcommands(&[row("*", FILES)
            .operands(&[TEXT])
            .subcommands(&[row("add del* set change replace flush exec", SYSTEM)])])
        .examples(&["ip link set a down => system_change", "ip addr show => files"]),
    row(
        "killall5 taskkill renice shutdown reboot halt poweroff init telinit at batch umount swapon swapoff \
        losetup mkfs mkfs.* mkswap fdisk sfdisk parted wipefs cryptsetup diskutil modprobe insmod rmmod iptables \
        ip6tables nft ufw firewall-cmd useradd userdel usermod adduser deluser groupadd groupdel passwd chpasswd chsh \
        visudo setcap ldconfig update-alternatives add-apt-repository chattr setfacl lvcreate lvremove lvreduce \
        vgremove pvcreate pvremove mdadm mke2fs blkdiscard sgdisk gdisk grub-install update-grub efibootmgr ifup \
        ifdown pfctl setenforce networksetup pmset nvram csrutil spctl dscl tmutil gpasswd chage rc-service rc-update \
        update-rc.d chkconfig",
        SYSTEM,
    )
    .examples(&["shutdown -h now => system_change", "mkfs.ext4 /dev/a => system_change"]),
    row("ssh-add", SYSTEM).options(&[switches("-L -l").routine()]).examples(&["ssh-add -l => system_change; routine"]),
    row("zfs zpool btrfs nmcli ifconfig route tailscale virsh gsettings apachectl", FILES)
        .reader(system::read_changing_verb)
        .examples(&["zfs list => files; mention list", "ifconfig a down => system_change; mention a; mention down"]),
    row("nginx", FILES).options(&[text("-s").raise_to(SYSTEM)]).examples(&["nginx -s stop => system_change"]),
    row("defaults", SYSTEM)
        .subcommands(&[row("read* domains find", FILES).operands(&[TEXT])])
        .examples(&["defaults write a b c => system_change"]),
    row("security", SYSTEM)
        .subcommands(&[row("find-generic-password find-internet-password dump-keychain export", FILES)
            .operands(&[TEXT])
            .prints_secret()])
        .examples(&["security find-generic-password -w -s a => files; secret"]),
    row("secret-tool keyring pass gopass", FILES)
        .operands(&[TEXT])
        .prints_secret()
        .examples(&["pass show a => files; secret"]),
    row("gpg|gpg2", FILES)
        .options(&[
            switches("--export-secret-key --export-secret-keys --export-secret-subkeys").print_secret(),
            switches("--recv-keys --refresh-keys --search-keys").raise_to(NETWORK),
            switches("--send-keys").raise_to(SEND),
            writes("-o --output"),
        ])
        .examples(&["gpg --export-secret-keys => files; secret"]),
];
