//! Workers that are reached in the way that the variant names.

use harness::process;
use ninf_runtime::{Client, Handle, Site};

use crate::peer;

/// The argument that makes this program the invoke server of the sites that use TCP.
pub const INVOKE_SERVER: &str = "invoke-server";

pub struct Workers {
    pub site: Site,
    tcp: bool,
    tls: bool,
}

impl Workers {
    pub fn new(client: &Client, variant: &str) -> Self {
        let (tcp, tls) = (variant != "ninf", variant == "ninf-tls");
        let site = if tcp {
            tcp_site(client, tls)
        } else {
            client.site("local").unwrap()
        };
        Self { site, tcp, tls }
    }

    /// Starts workers in one request, and has a result from each.
    pub fn start(&self, count: usize) -> Vec<Handle> {
        let handles = self.site.handles(count).unwrap();
        let sessions: Vec<_> = (handles.iter())
            .map(|handle| peer::empty::remote(handle).submit().unwrap())
            .collect();
        for (session, handle) in sessions.into_iter().zip(&handles) {
            session.wait().unwrap();
            self.check_route(handle);
        }
        handles
    }

    pub fn one(&self) -> Handle {
        self.start(1).remove(0)
    }

    pub fn check_route(&self, handle: &Handle) {
        let route = handle.route().unwrap();
        let tcp = route.to_string().starts_with("direct TCP");
        assert!(
            (tcp, route.is_encrypted(), route.is_relayed()) == (self.tcp, self.tls, false),
            "the wrong route: {route}"
        );
    }
}

/// Workers of any site but `local` dial the client over TCP.
fn tcp_site(client: &Client, encrypt: bool) -> Site {
    let mut command = process::server_command();
    command.push(INVOKE_SERVER.into());
    let address = process::client_address();
    let text = format!(
        "[sites.peer]\nurl = 'peer://localhost'\ninvoke_server = {command:?}\n\
         client_addresses = [{address:?}]\nencrypt = {encrypt}\n"
    );
    let name = format!("ninf-peer-{}.toml", std::process::id());
    let file = std::env::current_exe().unwrap().with_file_name(name);
    std::fs::write(&file, text).unwrap();
    let site = client.with_config(&file).site("peer");
    std::fs::remove_file(file).unwrap();
    site.unwrap()
}
