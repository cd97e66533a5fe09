//! The testbed's schedulers: how a site names each, and what its own commands say of its queue.

use std::process::Command;

use support::*;

pub struct System {
    /// The site's lines in `ninf.toml`. `$TESTBED_...` stands for that variable.
    pub site: &'static str,
    /// A further line, with which a job waits for good.
    pub waits: &'static str,
    /// A variable that names the folder of its commands, if they are not on the `PATH`.
    pub commands: Option<&'static str>,
    /// Shell text that prints something if, and only if, the job `$1` is in the queue.
    pub lists: &'static str,
}

impl System {
    pub fn holds(&self, job: &str) -> bool {
        let mut shell = Command::new("bash");
        shell.args(["-eo", "pipefail", "-c", self.lists, "-", job]);
        !succeed(&mut shell).trim().is_empty()
    }
}

pub const SLURM: System = System {
    site: "url = 'slurm'",
    waits: "directives = ['--begin=now+1day']",
    commands: None,
    lists: r#"squeue -h -o %F | awk -v id="$1" '$1 == id'"#,
};

/// The nodes have no route to the client, so workers come through the login node's TCP door.
pub const SLURM_BEHIND_A_LOGIN: System = System {
    site: "url = 'slurm+ssh://plain'\nsetup = ['export SLURM_CONF=$TESTBED_FAR_SLURM_CONF']",
    lists: r#"SLURM_CONF=$TESTBED_FAR_SLURM_CONF ip netns exec open squeue -h -o %F |
        awk -v id="$1" '$1 == id'"#,
    ..SLURM
};

pub const GRID_ENGINE: System = System {
    site: "url = 'sge'",
    waits: "directives = ['-a 203701010000']",
    commands: None,
    lists: r#"qstat | awk -v id="${1%%[!0-9]*}" '$1 == id'"#,
};

pub const DRMAA: System = System {
    site: "url = 'drmaa'",
    ..GRID_ENGINE
};

pub const HTCONDOR: System = System {
    site: "url = 'condor'",
    waits: r#"directives = ['requirements = (Machine == "switched-off")']"#,
    commands: None,
    lists: r#"condor_q -af ClusterId | awk -v id="${1%%.*}" '$1 == id'"#,
};

/// The fork job manager has no queue, so the nearest thing is a job that never gets to its worker.
pub const GLOBUS: System = System {
    site: "url = 'globus://$TESTBED_GRAM_CONTACT'",
    waits: "setup = ['sleep 86400']",
    commands: None,
    lists: r#"{ globusrun -status "$1" 2>&1 || true; } | awk '/^(PENDING|ACTIVE|UNSUBMITTED|STAGE)/'"#,
};

pub const OPENPBS: System = System {
    site: "url = 'pbs'",
    waits: "directives = ['-a 203701010000']",
    commands: Some("TESTBED_OPENPBS_BIN"),
    lists: r#"qstat | awk -v id="${1%%[!0-9]*}" '$1 + 0 == id'"#,
};

pub const TORQUE: System = System {
    commands: Some("TESTBED_TORQUE_BIN"),
    ..OPENPBS
};
