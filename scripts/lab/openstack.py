"""openstack.py PREFIX ROLE [ARG...]: a management command, a server, or the first data."""

import importlib
import json
import os
import signal
import site
import sys
import time


def loopback_only(event, args):
    on_socket = event in ("socket.bind", "socket.connect", "socket.sendto")
    if on_socket and isinstance(args[1], tuple) and args[1][0] != "127.0.0.1":
        raise OSError(f"{event} {args[1]}: only 127.0.0.1 is allowed")


sys.addaudithook(loopback_only)
prefix, role, *args = sys.argv[1:]
sys.argv = [role]
packages = prefix + "/usr/lib/python3/dist-packages"
sys.path.insert(0, packages)
site.addsitedir(packages)
if role.startswith(("neutron", "nova", "manila")):
    import eventlet.wsgi

    eventlet.monkey_patch()
    from oslo_utils import netutils

    netutils.get_my_ipv4 = lambda: "127.0.0.1"  # Nova's import would probe for an outside route.


def octavia_with_its_worker():
    """The API, and in the same process the worker, since the message queue is in memory."""
    from octavia.network.drivers.neutron.allowed_address_pairs import (
        AllowedAddressPairsDriver,
    )
    from octavia.network.drivers.noop_driver.driver import NoopNetworkDriver

    def in_neutron(name):
        def call(_, *args, **options):
            return getattr(AllowedAddressPairsDriver(), name)(*args, **options)

        return call

    def after_a_while(step, balancer_in):
        """A load balancer with the description `slow` stays pending for some seconds."""

        def call(driver, first, *args):
            if balancer_in(first).description == "slow":
                time.sleep(6)
            return step(driver, first, *args)

        return call

    # No amphora is started, but a load balancer's own port and security group are made in the real Neutron.
    for name in "allocate_vip", "deallocate_vip", "update_vip_sg", "get_network", "get_subnet", "get_port":
        setattr(NoopNetworkDriver, name, in_neutron(name))
    NoopNetworkDriver.update_vip_sg = after_a_while(NoopNetworkDriver.update_vip_sg, lambda balancer: balancer)
    NoopNetworkDriver.deallocate_vip = after_a_while(NoopNetworkDriver.deallocate_vip, lambda vip: vip.load_balancer)

    from octavia.api.app import setup_app
    from oslo_config import cfg

    app = setup_app(argv=["octavia", "--config-file", "octavia.conf"])
    from octavia.controller.queue.v2.consumer import ConsumerService

    ConsumerService(0, cfg.CONF).run()
    return app


def manila_with_its_managers():
    """The API, and in the same process the scheduler and the share manager."""
    sys.argv += ["--config-file", "manila.conf"]
    from manila.service import Service
    from manila.wsgi.wsgi import initialize_application

    app = initialize_application()
    Service.create(binary="manila-scheduler").start()
    Service.create(binary="manila-share", host="lab@dummy", service_name="dummy", coordination=True).start()
    return app


def populate(auth_url, nova, neutron, octavia, manila, policy):
    from keystoneauth1 import identity, session

    def login(name):
        return session.Session(
            identity.V3Password(
                auth_url,
                username=name,
                password=name + "-password",
                project_name=name,
                user_domain_id="default",
                project_domain_id="default",
            )
        )

    def ensure(client, url, kind, key, /, **more):
        found = client.get(url, params=key).json()[kind + "s"]
        return found[0] if found else client.post(url, json={kind: key | more}).json()[kind]

    def save(path, value):
        with open(path + ".new", "w") as file:
            json.dump(value, file, indent=2)
        os.replace(path + ".new", path)

    admin, urls = login("admin"), {}
    for kind, port, path in [
        ("compute", nova, "/v2.1"),
        ("network", neutron, "/"),
        ("load-balancer", octavia, "/"),
        ("sharev2", manila, "/v2/$(project_id)s"),
    ]:
        urls[kind] = f"http://127.0.0.1:{port}{path}"
        service = ensure(admin, auth_url + "/services", "service", {"type": kind}, name=kind)
        ensure(
            admin,
            auth_url + "/endpoints",
            "endpoint",
            {"service_id": service["id"], "interface": "public"},
            region_id="RegionOne",
            url=urls[kind],
        )
    project = ensure(admin, auth_url + "/projects", "project", {"name": "lab"}, domain_id="default")["id"]
    user = ensure(admin, auth_url + "/users", "user", {"name": "lab"}, password="lab-password")["id"]
    # Octavia's own policy wants a role of its own.
    for name in "member", "load-balancer_member":
        role = ensure(admin, auth_url + "/roles", "role", {"name": name})["id"]
        admin.put(f"{auth_url}/projects/{project}/users/{user}/roles/{role}")
    types = urls["sharev2"].replace("$(project_id)s", admin.get_project_id()) + "/types"
    ensure(admin, types, "share_type", {"name": "default"}, extra_specs={"driver_handles_share_servers": "true"})
    credential = ensure(
        login("lab"),
        f"{auth_url}/users/{user}/application_credentials",
        "application_credential",
        {"name": "lab"},
        secret="lab-secret",
    )["id"]
    ensure(admin, urls["compute"] + "/flavors", "flavor", {"name": "m1.small"}, vcpus=1, ram=2048, disk=20)
    api = urls["network"] + "v2.0"
    public = ensure(admin, api + "/networks", "network", {"name": "public"}, **{"router:external": True})["id"]
    admin.put(f"{api}/networks/{public}", json={"network": {"shared": policy == "open"}})
    for name, cidr in ("public-a", "198.51.100.0/24"), ("public-b", "203.0.113.0/24"):
        ensure(
            admin,
            api + "/subnets",
            "subnet",
            {"name": name, "network_id": public},
            cidr=cidr,
            ip_version=4,
            enable_dhcp=False,
        )
    common = {"auth_url": auth_url, "domain": "Default", "region": "RegionOne", "endpoints": urls}
    save("admin.json", common | {"project": "admin", "user": "admin", "password": "admin-password"})
    save(
        "env.json",
        common
        | {
            "project": "lab",
            "project_id": project,
            "user": "lab",
            "user_id": user,
            "password": "lab-password",
            "application_credential_id": credential,
            "application_credential_name": "lab",
            "application_credential_secret": "lab-secret",
            "external_network": "public",
            "external_network_id": public,
            "external_subnets": ["public-a", "public-b"],
        },
    )


if role.endswith("-manage"):
    module = {
        "keystone-manage": "keystone.cmd.manage",
        "neutron-manage": "neutron.db.migration.cli",
        "nova-manage": "nova.cmd.manage",
        "octavia-manage": "octavia.db.migration.cli",
        "manila-manage": "manila.cmd.manage",
    }[role]
    sys.argv += ["--config-file", os.path.abspath(role.replace("-manage", ".conf")), *args]
    sys.exit(importlib.import_module(module).main())
elif role == "populate":
    populate(*args)
elif role in ("keystone", "octavia"):
    import waitress

    if role == "octavia":
        app = octavia_with_its_worker()
    else:
        os.environ["OS_KEYSTONE_CONFIG_FILES"] = os.path.abspath("keystone.conf")
        from keystone.server.wsgi import initialize_public_application

        app = initialize_public_application()
    # Keystone's middleware keeps the caller's token on itself, so a second thread could act as another user.
    waitress.serve(app, host="127.0.0.1", port=args[0], threads=1)
else:
    os.environ.update(
        OS_NEUTRON_CONFIG_DIR=os.getcwd(),
        OS_NEUTRON_CONFIG_FILES="neutron.conf",
        OS_NOVA_CONFIG_DIR=os.getcwd(),
        OS_NOVA_CONFIG_FILES=f"{prefix}/usr/share/nova-common/api-paste.ini;nova.conf",
    )
    if role == "neutron":
        from neutron.cmd.eventlet.server import main_api_eventlet as application
    elif role == "manila":
        application = manila_with_its_managers
    else:
        from nova.api.openstack.compute.wsgi import init_application as application
    app = application()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Neutron's own handler never exits.
    eventlet.wsgi.server(eventlet.listen(("127.0.0.1", int(args[0])), reuse_port=False), app)
