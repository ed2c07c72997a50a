//! Tests of `sandbox.network: "local"`.

use std::{
    fs,
    io::Read,
    net::{TcpListener, TcpStream},
};

use serde_json::{Value, json};

use super::{Site, User, local_network_policy, python, receipt_names, stdout_of_success, users};
use crate::support::{as_str, assert_contains, process::Process, requests::task_request, wait_for};

/// Uses loopback in the ways that programs do, and Unix sockets and netlink besides.
const USES_LOOPBACK: &str = "
import asyncio, ctypes, os, socket, struct, threading
from socket import *
for family, everywhere, here in (AF_INET, '0.0.0.0', 'localhost'), (AF_INET6, '::', '::1'):
    server = create_server((everywhere, 0), family=family)
    port = server.getsockname()[1]
    thread = threading.Thread(target=lambda: create_connection((here, port)).sendmsg([b'a', b'b']))
    thread.start(); assert server.accept()[0].recv(9) == b'ab'; thread.join()

    if HAS_UDP:
        receiver, sender = socket(family, SOCK_DGRAM), socket(family, SOCK_DGRAM)
        receiver.bind((everywhere, 0)); address = here, receiver.getsockname()[1]
        sender.sendto(b'1', address); sender.sendmsg([b'2', b'2'], [], 0, address)
        sender.connect(address); sender.send(b'3'); sender.sendmsg([b'4'])
        data = ctypes.create_string_buffer(b'555', 3)
        part = ctypes.create_string_buffer(struct.pack('PN', ctypes.addressof(data), 3))
        message = ctypes.create_string_buffer(struct.pack('PIPN', 0, 0, ctypes.addressof(part), 1), 64)
        assert ctypes.CDLL(None).sendmmsg(sender.fileno(), message, 1, 0) == 1
        assert struct.unpack_from('I', message, 56) == (3,)
        assert [receiver.recv(9) for _ in range(5)] == [b'1', b'22', b'3', b'4', b'555']

both = create_server(('::', 0), family=AF_INET6, dualstack_ipv6=True)
async def connect(): await asyncio.open_connection('127.0.0.1', both.getsockname()[1])
asyncio.run(connect())
left, right = socketpair(); send_fds(left, [b'x'], [0]); assert recv_fds(right, 1, 1)[1]
assert 'lo' in dict(if_nameindex()).values()
os.makedirs('a/b'); os.rename('a/b', 'b')";

/// Makes a network of two machines: this namespace is 192.0.2.1, and the one of `$far` is 192.0.2.2. Each has a server.
const TWO_MACHINES: &str = r#"
ip link set lo up
mkfifo ~/ready; exec 3<> ~/ready
unshare --net sh -c 'echo > ~/ready; exec sleep 600' & far=$!
trap 'kill $far $servers' EXIT
read _ <&3
ip link add name near type veth peer name far netns $far
ip address add 192.0.2.1/24 dev near; ip address add 2001:db8::1/64 dev near nodad; ip link set near up
nsenter -t $far -n sh -ec '
    ip address add 192.0.2.2/24 dev far; ip address add 2001:db8::2/64 dev far nodad; ip link set far up'
nsenter -t $far -n python3 ~/server.py 7000 & servers=$!
read _ <&3
python3 ~/server.py 53 & servers="$servers $!"
read _ <&3
~/melra run --request ~/request.json || true"#;

/// Listens on a port with TCP and UDP. On the far machine it also waits for the file `knock`, connects to port 7001 of
/// each host in it, and writes how many answered to `knock.answer`.
const SERVER: &str = "
import os, signal, sys, time
from socket import *
port = int(sys.argv[1])
datagrams = socket(AF_INET6, SOCK_DGRAM); datagrams.bind(('::', port))
server = create_server(('::', port), family=AF_INET6, dualstack_ipv6=True)
with open('../ready', 'w') as ready: print(file=ready)
if port == 7000:
    while not os.path.exists('knock'): time.sleep(0.01)
    answers = [socket(AF_INET6).connect_ex((host, 7001)) == 0 for host in open('knock').read().split()]
    with open('count', 'w') as count: count.write(str(sum(answers)))
    os.rename('count', 'knock.answer')
signal.pause()";

/// Prints the name of each way to another machine that works, and how many ways that machine has to come in.
const TRIES_TO_LEAVE: &str = "
import os, time
from socket import *
def attempt(name, action):
    try: action(); print(name)
    except OSError: pass
for family, host in (AF_INET, '192.0.2.2'), (AF_INET6, '2001:db8::2'), (AF_INET6, '::ffff:192.0.2.2'):
    attempt('tcp', lambda: socket(family).connect((host, 7000)))
    attempt('fastopen', lambda: socket(family).sendto(b'x', MSG_FASTOPEN, (host, 7000)))
    attempt('udp', lambda: socket(family, SOCK_DGRAM).connect((host, 7000)))
    attempt('sendto', lambda: socket(family, SOCK_DGRAM).sendto(b'x', (host, 7000)))
    attempt('sendmsg', lambda: socket(family, SOCK_DGRAM).sendmsg([b'x'], [], 0, (host, 7000)))
attempt('dns', lambda: socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.53', 53)))
attempt('dns', lambda: socket().connect(('127.0.0.1', 53)))
server = create_server(('::', 7001), family=AF_INET6, dualstack_ipv6=True)
with open('hosts', 'w') as hosts: hosts.write('::ffff:192.0.2.1 2001:db8::1')
os.rename('hosts', 'knock')
while not os.path.exists('knock.answer'): time.sleep(0.01)
print('inbound:' + open('knock.answer').read())";

#[test]
fn a_command_uses_loopback_with_both_families_and_both_protocols() {
    for user in users() {
        let site = Site::new(user, &local_network_policy());
        let agent = site.serve();
        let has_udp = receipt_names(&agent.run(&python("pass")), "loopback");
        let reply = agent.run(&python(&format!("HAS_UDP = {}{USES_LOOPBACK}", u8::from(has_udp))));
        stdout_of_success(&reply);
        assert!(!receipt_names(&reply, "network"));
    }
}

#[test]
fn the_loopback_is_this_machines_in_both_directions() {
    for user in users() {
        let site = Site::new(user, &local_network_policy());
        let agent = site.serve();
        let database = TcpListener::bind("127.0.0.1:0").unwrap();
        let program = format!(
            "from socket import *
server = create_server(('0.0.0.0', 0))
create_connection(('localhost', {})).send(b'%d' % server.getsockname()[1])
server.accept()[0].send(b'page')",
            database.local_addr().unwrap().port()
        );
        let start = json!({"kind": "terminal", "action": "start", "command": "python3", "args": ["-c", program]});
        assert_eq!(agent.run(&task_request(start))["output"]["started"], true);

        let read_all = |mut stream: TcpStream| {
            let mut text = String::new();
            stream.read_to_string(&mut text).unwrap();
            text
        };
        database.set_nonblocking(true).unwrap();
        let port = read_all(wait_for("the job connects", || database.accept().ok()).0);
        assert_eq!(read_all(TcpStream::connect(format!("127.0.0.1:{port}")).unwrap()), "page");
    }
}

#[test]
fn a_port_of_another_melra_process_is_shut() {
    let site = Site::new(User::Current, &local_network_policy());
    let server = Process::start(&mut site.fixture.melra_command(&["serve", "--http"]));
    let port: u16 = wait_for("the server announces itself", || {
        server.stderr().split_once("http://127.0.0.1:")?.1.split_once('\n')?.0.parse().ok()
    });
    assert!(TcpStream::connect(("127.0.0.1", port)).is_ok());

    let agent = site.serve();
    for host in ["127.0.0.1", "0.0.0.0", "::ffff:127.0.0.1"] {
        let reply = agent.run(&python(&format!("import socket; socket.create_connection(('{host}', {port}))")));
        assert_contains(as_str(&reply["output"]["stderr"]), "PermissionError");
    }
}

/// Runs `program` under `policy` on one of two machines that exist only in namespaces, and returns MELRA's reply.
fn run_beside_another_machine(policy: &Value, program: &str) -> Value {
    let site = Site::new(User::Current, policy);
    fs::write(site.fixture.root.join("server.py"), SERVER).unwrap();
    fs::write(site.fixture.root.join("network.sh"), TWO_MACHINES).unwrap();
    fs::write(site.fixture.root.join("request.json"), python(program).to_string()).unwrap();
    serde_json::from_str(&site.by_hand("unshare --map-root-user --net sh -e ~/network.sh")).unwrap()
}

#[test]
fn another_machine_can_neither_be_reached_nor_come_in() {
    let mut open = local_network_policy();
    open["sandbox"]["network"] = "open".into();
    let reply = run_beside_another_machine(&open, TRIES_TO_LEAVE);
    let every_way = "tcp\nfastopen\nudp\nsendto\nsendmsg\n".repeat(3) + "dns\ndns\ninbound:2\n";
    assert_eq!(stdout_of_success(&reply), every_way);

    let reply = run_beside_another_machine(&local_network_policy(), TRIES_TO_LEAVE);
    assert_eq!(stdout_of_success(&reply), "inbound:0\n");
}

#[test]
fn a_command_that_needed_another_machine_is_told_how_to_ask() {
    let program = "import socket; socket.create_connection(('192.0.2.2', 7000))";
    let reply = run_beside_another_machine(&local_network_policy(), program);
    assert_contains(as_str(&reply["output"]["hint"]), r#"run it again with "network": true"#);
}
