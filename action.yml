name: siteatlas
description: Compare two sitemaps or audit one, and fail the job on a gate or on an incomplete read.
branding:
  icon: map
  color: blue

inputs:
  command:
    description: "`diff` compares `before` with `after`. `check` audits `source`."
    default: diff
  before:
    description: For diff, the baseline, as a domain, a URL, a file, a build directory or a snapshot.
    default: ""
  after:
    description: For diff, the release to test, in any of the same forms.
    default: ""
  source:
    description: For check, the site to audit, in any of the same forms.
    default: ""
  fail-on:
    description: >-
      For diff, gates separated by commas: removed, added, changed, duplicates, any or unredirected. With no gate and
      no `redirects`, it is `removed`. For check, `error` (the default) or `warning`. `none` only reports.
    default: ""
  max-removed:
    description: For diff, how many pages may be removed, as a number or a share such as 1%.
    default: ""
  allow:
    description: For diff, a file of intended removals.
    default: ""
  redirects:
    description: For diff, a rule file or a redirect sheet. Removed pages that it covers do not fail `unredirected`.
    default: ""
  platform:
    description: For diff, the host that reads a `_redirects` file, `netlify` or `cloudflare-pages`.
    default: ""
  accept:
    description: For check, an earlier JSON report. Only new findings fail.
    default: ""
  arguments:
    description: Further options of the command, one on each line, written as --name or --name=value.
    default: ""

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: "3.15"
        # Later steps of the job keep their own Python. The steps below set LD_LIBRARY_PATH, which this leaves unset.
        update-environment: false
    - name: Install siteatlas
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        export LD_LIBRARY_PATH="$(dirname "$PYTHON")/../lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -P -m pip install --quiet --upgrade --target "$RUNNER_TEMP/siteatlas" "$GITHUB_ACTION_PATH"
    - name: Run siteatlas
      shell: bash
      # Inputs are passed as variables, so that the shell never evaluates them.
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PYTHONPATH: ${{ runner.temp }}/siteatlas
        COMMAND: ${{ inputs.command }}
        BEFORE: ${{ inputs.before }}
        AFTER: ${{ inputs.after }}
        SOURCE: ${{ inputs.source }}
        FAIL_ON: ${{ inputs.fail-on }}
        MAX_REMOVED: ${{ inputs.max-removed }}
        ALLOW: ${{ inputs.allow }}
        REDIRECTS: ${{ inputs.redirects }}
        PLATFORM: ${{ inputs.platform }}
        ACCEPT: ${{ inputs.accept }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: |
        export LD_LIBRARY_PATH="$(dirname "$PYTHON")/../lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        if [ "$COMMAND" = diff ] && [ -n "$BEFORE" ] && [ -n "$AFTER" ] && [ -z "$SOURCE" ]; then
          sources=("$BEFORE" "$AFTER")
          if [ -z "$FAIL_ON$REDIRECTS" ]; then FAIL_ON=removed; elif [ "$FAIL_ON" = none ]; then FAIL_ON=; fi
        elif [ "$COMMAND" = check ] && [ -n "$SOURCE" ] && [ -z "$BEFORE$AFTER" ]; then
          sources=("$SOURCE")
          if [ "$FAIL_ON" = none ]; then FAIL_ON=never; fi
        else
          echo "::error title=siteatlas::Give command diff with before and after, or command check with source"
          exit 2
        fi
        options=(--format github)
        for option in "fail-on=$FAIL_ON" "max-removed=$MAX_REMOVED" "allow=$ALLOW" "redirects=$REDIRECTS" \
          "platform=$PLATFORM" "accept=$ACCEPT"; do
          if [ -n "${option#*=}" ]; then options+=("--$option"); fi
        done
        while read -r line; do
          if [ -n "$line" ]; then options+=("$line"); fi
        done <<< "$ARGUMENTS"
        "$PYTHON" -P -m siteatlas "$COMMAND" "${options[@]}" -- "${sources[@]}"
