//! The clients of the large clouds. An operation that is not known to be a query counts as one that writes.

use crate::policy::commands::programs::{
    readers::{clouds, remote},
    row::*,
};

/// Copies files to, from or between buckets.
const BUCKET_COPY: Row =
    row("cp mv sync rsync", NETWORK).operands(&[TEXT]).reader(remote::read_bucket_copy).options(&[
        switches("-R -r --recursive").recursive(),
        switches("--dry-run --dryrun").lower_to(NETWORK),
        switches("--delete"),
        text("--acl --cache-control --content-type --exclude --include --storage-class"),
    ]);

const AWS_OPERATIONS: &[Row] = &[
    row(
        "get-secret-value batch-get-secret-value get-login-password get-authorization-token get-session-token \
        get-federation-token get-token get-parameter* assume-role* decrypt",
        NETWORK,
    )
    .prints_secret(),
    row(
        "describe-* get-* list-* head-* lookup-* search-* filter-* batch-get-* validate-* query scan tail wait",
        NETWORK,
    ),
    row("deploy", DEPLOY),
    row("help", FILES),
];

pub(super) const ROWS: &[Row] = &[
    row("aws", SERVICE)
        .reader(remote::read_local_server)
        .options(&[
            text("--output --profile --query --region"),
            takes("--endpoint-url", Value::Host),
            switches("--no-cli-pager"),
        ])
        .subcommands(&[
            row("s3", SERVICE).subcommands(&[BUCKET_COPY, row("ls presign", NETWORK)]),
            row("configure", SYSTEM).subcommands(&[
                row("get export-credentials", FILES).operands(&[TEXT]).prints_secret(),
                row("list list-profiles", FILES),
            ]),
            row("help", FILES),
            row("*", SERVICE).subcommands(AWS_OPERATIONS),
        ])
        .examples(&[
            "aws --region a ec2 describe-instances => network",
            "aws ec2 terminate-instances --instance-ids a => service_change",
            "aws s3 cp .env s3://a/b => send; read .env",
            "aws s3 cp s3://a/b . => network; write b; downloads",
            "aws s3 mv s3://a/b . => service_change; write b; downloads",
            "aws s3 sync a s3://b --dryrun => network; read -r a",
            "aws --endpoint-url http://localhost:1 s3 mb a => service_change; host localhost; routine",
            "aws s3 rm s3://a/b => service_change",
            "aws iam put-user-policy --policy-document file://a => service_change; read a",
            "aws ecr get-login-password => network; secret",
        ]),
    row("gcloud", SERVICE)
        .reader(clouds::read_verb)
        .options(&[text("--account --filter --format --limit --project --region --zone"), switches("-q --quiet")])
        .subcommands(&[row("storage", SERVICE).subcommands(&[BUCKET_COPY])])
        .examples(&[
            "gcloud --project a compute instances list => network",
            "gcloud compute instances delete list => service_change",
            "gcloud run deploy a => deploy",
            "gcloud auth print-access-token => network; secret",
            "gcloud storage cp a gs://b => send; read a",
        ]),
    row("az doctl eksctl hcloud linode-cli oci openstack argocd flux", SERVICE)
        .reader(clouds::read_verb)
        .options(&[text("-g -n -o --name --output --query --resource-group --subscription")])
        .examples(&[
            "az vm show -n a => network",
            "az group delete -n list => service_change",
            "az vm new-verb --a list => service_change",
        ]),
    row(
        "nomad consul etcdctl cf dokku kapp kn argo tkn istioctl velero scw civo ibmcloud aliyun vultr-cli neonctl \
        pscale databricks s3cmd azcopy b2 tea jira acli twilio sentry-cli",
        SERVICE,
    )
    .reader(clouds::read_verb)
    .examples(&["nomad job run a => service_change", "consul kv get a => network"]),
    row("kafka-topics|kafka-topics.sh kafka-consumer-groups|kafka-consumer-groups.sh", FILES)
        .options(&[switches("--alter --delete --execute").raise_to(SERVICE)])
        .examples(&["kafka-topics.sh --delete => service_change"]),
    row("restic borg", FILES)
        .subcommands(&[row("backup create delete forget prune", SERVICE)])
        .examples(&["restic forget => service_change"]),
    row("gsutil", SERVICE)
        .options(&[switches("-m -q"), text("-h -o -u")])
        .subcommands(&[BUCKET_COPY, row("ls cat du stat hash version", NETWORK)])
        .examples(&["gsutil -m cp -r a gs://b => send; read -r a", "gsutil rm gs://a => service_change"]),
    row("bq", SERVICE).subcommands(&[row("ls show head version", NETWORK)]).examples(&["bq rm a => service_change"]),
];
