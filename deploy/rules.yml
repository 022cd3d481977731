# Prometheus alert rules. The thresholds themselves are in each host's config.toml.
groups:
  - name: usagetop
    rules:
      - alert: AgentRunningAway
        expr: usagetop_alert{level!="notice", badge!="GUARD"} == 1
        keep_firing_for: 5m
        labels:
          severity: '{{ if eq $labels.level "critical" }}critical{{ else }}warning{{ end }}'
        annotations:
          summary: "{{ $labels.badge }} on a {{ $labels.harness }} session in {{ $labels.project }} at {{ $labels.instance }}"
          description: "For the evidence and the remedy, run there: usagetop info {{ $labels.session }}"

      - alert: AgentProjectBurning
        expr: usagetop_project_alert > 0
        keep_firing_for: 5m
        labels:
          severity: '{{ if eq $labels.level "critical" }}critical{{ else }}warning{{ end }}'
        annotations:
          summary: "Many small sessions in {{ $labels.project }} at {{ $labels.instance }} add up to a high spend"
          description: "Look for a script that starts them in a loop. Run there: usagetop --once"

      - alert: AgentGuardActed
        expr: usagetop_alert{level!="notice", badge="GUARD"} == 1
        labels:
          severity: '{{ if eq $labels.level "critical" }}critical{{ else }}warning{{ end }}'
        annotations:
          summary: "The guard held back a {{ $labels.harness }} session in {{ $labels.project }} at {{ $labels.instance }}"
          description: "If that work was planned, run there: usagetop guard allow {{ $labels.session }}"

      - alert: AgentPlanNearlyUsed
        expr: usagetop_plan_alert * ignoring (level) group_left usagetop_plan_limit_used_ratio
        labels:
          severity: '{{ if eq $labels.level "critical" }}critical{{ else }}warning{{ end }}'
        annotations:
          summary: "{{ $value | humanizePercentage }} of the {{ $labels.window }} limit of {{ $labels.harness }} in {{ $labels.account }} is used"
          description: "Pause what can wait. For the forecast and what is spending, run at {{ $labels.instance }}: usagetop --once"

      - alert: AgentBudgetNearlySpent
        expr: usagetop_budget_alert * ignoring (level) group_left () (usagetop_budget_spent_dollars / usagetop_budget_dollars)
        labels:
          severity: '{{ if eq $labels.level "critical" }}critical{{ else }}warning{{ end }}'
        annotations:
          summary: "{{ $value | humanizePercentage }} of the {{ $labels.period }}'s budget {{ with $labels.project }}for {{ . }} {{ end }}at {{ $labels.instance }} is spent"
          description: "To see where it went, run there: usagetop report --by project,model --since 7d"

      - alert: UsagetopCannotTell
        expr: usagetop_host_sessions_unknown > 0 or usagetop_read_ratio < 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "usagetop at {{ $labels.instance }} cannot read all the records"
          description: "Its totals are floors. Run there: usagetop doctor"

      - alert: UsagetopDown
        expr: up{job="usagetop"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "usagetop at {{ $labels.instance }} does not answer"
          description: "Nothing watches that host's agents. Run there: systemctl --user status usagetop"
