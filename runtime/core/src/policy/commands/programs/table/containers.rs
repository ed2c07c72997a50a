//! Docker and its like, and the clients of Kubernetes. A subcommand that is not listed counts as one that writes.

use crate::policy::commands::programs::{readers::containers, row::*};

const QUERIES: Row =
    row("ps ls list images inspect logs top stats port history diff events info version search df show pull", NETWORK);
const BUILD: Row = row("build bake", NETWORK).operands(&[LIST]).reader(containers::read_build).options(&[
    switches("--push").raise_to(PUBLISH),
    reads("-f --file"),
    text("-o -t --build-arg --cache-from --label --output --platform --progress --secret --tag --target"),
]);
const PUSH_IMAGE: Row = row("push", PUBLISH);
const RUN: Row =
    routine("run create exec").operands(&[TEXT]).options_end_at_operand().reader(containers::read_run).options(&[
        text(
            "-e -p -u -v -w --entrypoint --env --mount --name --network --platform --publish --user --volume --workdir",
        ),
        lists("--env-file"),
        switches("-d -i -T -t --detach --rm"),
        switches("--privileged").not_routine(),
        text("--pid").not_routine(),
    ]);
const CONTROL: Row = routine("start stop restart kill pause unpause wait attach rename tag rmi commit load scout init");
/// What a volume holds is data, which nothing rebuilds.
const REMOVE: Row =
    routine("rm|remove down").options(&[switches("-f --force"), switches("-v --volumes").not_routine()]);
const COPY: Row = routine("cp").operands(&[TEXT]).reader(containers::read_copy);
const SAVE: Row = row("save export", NETWORK).options(&[writes("-o --output")]);

const COMPOSE: Row = row("compose", SYSTEM)
    .options(&[
        lists("-f --env-file --file --project-directory"),
        text("-p --ansi --profile --progress --project-name"),
    ])
    .subcommands(&[
        row("logs", NETWORK).options(&[switches("-f")]),
        row("ps ls images top stats port events version pull config", NETWORK),
        row("build", NETWORK).options(&[switches("--push").raise_to(PUBLISH)]),
        row("push publish", PUBLISH),
        routine("up watch scale"),
        RUN,
        CONTROL,
        REMOVE,
        COPY,
    ]);

const DRY_RUN: OptionRow = switches("--dry-run").lower_to(NETWORK);

pub(super) const ROWS: &[Row] = &[
    row("docker podman nerdctl buildah", SYSTEM)
        .options_end_at_operand()
        .options(&[
            takes("-H --host", Value::Host).not_routine(),
            text("-c --context").not_routine(),
            text("-l --config --log-level"),
            switches("-D"),
            switches("-h -v").help(),
        ])
        .subcommands(&[
            PUSH_IMAGE,
            QUERIES,
            BUILD,
            RUN,
            SAVE,
            CONTROL,
            REMOVE,
            COPY,
            COMPOSE,
            row("image container network buildx builder", SYSTEM).subcommands(&[
                PUSH_IMAGE,
                QUERIES,
                BUILD,
                RUN,
                SAVE,
                CONTROL,
                REMOVE,
                COPY,
                routine("connect disconnect use"),
            ]),
            row("volume system context manifest plugin", SYSTEM).subcommands(&[PUSH_IMAGE, QUERIES, BUILD, RUN, SAVE]),
            row("service stack swarm node secret config", SERVICE).subcommands(&[QUERIES, row("deploy", DEPLOY)]),
        ])
        .examples(&[
            "docker ps -a => network",
            "docker build -t a . => network; list .",
            "docker buildx build --push . => publish; list .",
            "docker build -o type=registry . => publish; list .",
            "docker push a => publish",
            "docker volume rm a => system_change",
            "docker run --rm -v ~/.ssh:/a -v b:/c d ls -v /e:/f => system_change; mention -r ~/.ssh; routine; \
            guess runs ls -v /e:/f",
            "docker run -v /:/a b => system_change; mention -r /",
            "docker run --privileged a => system_change",
            "docker --context a restart b => system_change",
            "docker rm -f a => system_change; routine",
            "docker image prune => system_change",
            "docker cp a:/b c => system_change; write c; routine",
            "docker run --env-file .env a => system_change; list .env; routine",
            "docker compose -f a.yml logs -f b => network; list a.yml",
            "docker compose up -d => system_change; routine",
            "docker compose down -v => system_change",
        ]),
    COMPOSE.named("docker-compose podman-compose").examples(&["docker-compose down => system_change; routine"]),
    row("kubectl oc", SERVICE)
        .options(&[
            text("-c -l -n -o -s --as --cluster --container --context --namespace --output --selector --server --user"),
            reads("-f --filename --from-env-file"),
            lists("-k --kubeconfig --kustomize"),
            text("--from-file"),
            switches("-A --all-namespaces"),
            switches("-h").help(),
            DRY_RUN,
        ])
        .reader(containers::read_kubectl)
        .subcommands(&[
            row("apply", DEPLOY),
            row("get describe top explain diff events version wait cluster-info api-resources api-versions", NETWORK),
            row("logs", NETWORK).options(&[switches("-f")]),
            row("kustomize completion help", FILES),
            row("port-forward", SERVICE).routine().options(&[text("--address").not_routine()]),
            row("rollout", DEPLOY).subcommands(&[row("status history", NETWORK)]),
            row("auth", SERVICE).subcommands(&[row("can-i whoami", NETWORK)]),
            row("config", SYSTEM).subcommands(&[
                row("current-context get-*", FILES).operands(&[TEXT]),
                row("view", FILES).options(&[switches("--flatten --raw").print_secret()]),
            ]),
        ])
        .examples(&[
            "kubectl -n a get pods => network",
            "kubectl get secret a -o yaml => network; secret",
            "kubectl logs -f a => network",
            "kubectl apply -f a.yml => deploy; read a.yml",
            "kubectl apply -f a.yml --dry-run=client => network; read a.yml",
            "kubectl delete pod a --dry-run=none => service_change",
            "kubectl --new delete logs => service_change",
            "kubectl --new get delete a => service_change",
            "kubectl exec a -- b --dry-run => service_change",
            "kubectl create secret generic a --from-file=b=.env => service_change; read .env",
            "kubectl config view --raw => files; secret",
        ]),
    row("helm", SERVICE)
        .options(&[
            text("-n -o --kube-context --namespace --set --version"),
            reads("-f --values"),
            lists("--kubeconfig"),
            DRY_RUN,
        ])
        .subcommands(&[
            row("install upgrade rollback", DEPLOY),
            row("push", PUBLISH),
            row("list|ls status get history show search pull repo dependency|dep diff", NETWORK),
            row("template lint package create version env help", FILES),
            row("plugin registry", SYSTEM),
        ])
        .examples(&[
            "helm uninstall a => service_change",
            "helm upgrade a b -f c => deploy; read c",
            "helm list => network",
        ]),
    row("kind minikube k3d colima vagrant", SYSTEM)
        .subcommands(&[row("get list status version", NETWORK), routine("create load start stop up halt")])
        .examples(&["kind create cluster => system_change; routine", "minikube delete => system_change"]),
    row("skopeo crane oras", PUBLISH)
        .subcommands(&[row("inspect list-tags ls digest manifest pull", NETWORK)])
        .examples(&["skopeo copy a b => publish"]),
];
