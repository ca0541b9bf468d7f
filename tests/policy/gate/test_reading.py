import pytest

from agent_runtime.policy.gate import reads_only

READS = """
    tail -n 200 /var/log/app.log 2>/dev/null | grep -i "delete" 2>&1
    journalctl -u app --since '1 hour ago'
    systemctl status app
    kubectl -n prod logs restart --previous
    kubectl rollout status deploy/api
    kubectl exec api -- cat /etc/hosts
    docker ps -a
    ssh db df -h
    sed -n 1,5p app.conf
    curl -sS -o /dev/null -w '%{http_code}' http://localhost/health
    wget -qO- http://localhost/health
    psql -c "SELECT updated_at, replace(a, 'x', 'y') FROM t WHERE note = '; drop table t'"
    mysql -e 'SHOW CREATE TABLE orders'
    psql -c 'EXPLAIN SELECT 1'
    redis-cli config get maxmemory
    aws ec2 describe-instances
    git log -5 && git branch -a
    crontab -l
    iptables -L -n
    tar -tzf logs.tgz
"""
CHANGES = """
    ps aux > out.txt
    ls | tee out.txt
    rm a.log
    mv a b
    sed -i s/a/b/ app.conf
    find /var/log -mtime +7 -delete
    sudo systemctl restart app
    ssh db 'service mysql stop'
    kubectl -n prod delete pod api
    kubectl rollout restart deploy/api
    kubectl exec api -- rm /tmp/a
    docker restart api
    kill -9 1234
    journalctl --vacuum-size=1G
    psql -c "UPDATE t SET a = 1"
    psql -c 'WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d'
    psql -c 'EXPLAIN ANALYZE DELETE FROM t'
    psql -c 'select pg_terminate_backend(1)'
    mysql --execute='select 1; drop table t'
    echo '/* x */ truncate t' | mysql shop
    mysql shop < fix.sql
    mongosh --eval 'db.orders.deleteMany({})'
    redis-cli FLUSHALL
    curl -XDELETE http://localhost/index
    curl -d a=1 http://localhost/
    aws ec2 reboot-instances
    git push
    git stash
    $CMD
    echo "open
"""


@pytest.mark.parametrize("command", READS.strip().splitlines(), ids=str.strip)
def test_a_look_reads_only(command):
    assert reads_only(command)


@pytest.mark.parametrize("command", CHANGES.strip().splitlines(), ids=str.strip)
def test_a_change_does_not(command):
    assert not reads_only(command)
