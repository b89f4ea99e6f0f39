//! Calls nested in `run_code`.

use serde_json::json;
use stow_eval::Release;

use super::trial::{Step, Trial, call};

const CONTRACT: &str = "await tools.contract({outcome: 'The count goes up', acceptance: ['It says so']})";
const READ: &str = "await tools.read({file_path: 'a.txt'})";
const EDIT: &str = "await tools.edit({file_path: 'a.txt', old_string: 'count:', new_string: 'count:+'})";

fn program(code: &str) -> Step {
    call("run_code", json!({"code": code, "description": "Run a program"}))
}

on_hosts!(a_programs_calls_pass_the_same_gate: v4; long v3 v0);
fn a_programs_calls_pass_the_same_gate(release: Release) {
    let mut trial = Trial::guarded(release);
    trial.rig.launch.code_mode = true;
    trial.rig.site.write("a.txt", "count:\nThe rest of the file stays.\n").unwrap();

    trial.turn("Raise the count.", [program(EDIT)]).blocked("There is no contract yet");
    // The program read the file, but the model never saw it.
    trial
        .turn("Go on.", [program(&format!("{CONTRACT}; {READ}; return 1")), program(EDIT)])
        .blocked("You have not seen a.txt");
    let direct = "const fs = await import('node:fs'); fs.writeFileSync('a.txt', '')";
    trial
        .turn("Go on.", [program("await tools.contract({})"), program(direct)])
        .blocked("may reach past the tools");
    assert_eq!(trial.entered(), []);

    let confirmed = format!("await tools.contract({{}}); {EDIT}; {EDIT}");
    trial.turn("Go on.", [program(&format!("return {READ}")), program(&confirmed)]).ran();
    let module = "await tools.write({file_path: 'b.js', content: `const fs = require('fs')`})";
    trial.turn("Go on.", [program("await tools.contract({})"), program(module)]).ran();
    trial.turn("Count down instead.", [program(EDIT)]).blocked("Count down instead.");
    assert_eq!(trial.entered().iter().map(|(_, tool)| tool).collect::<Vec<_>>(), ["edit", "edit", "write"]);
    assert!(trial.text("a.txt").starts_with("count:++\n"));
    trial.rig.finish();
}
