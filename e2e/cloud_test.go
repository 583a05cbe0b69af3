//go:build bench

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/testenv"
)

// network is a VPC with five subnets, in moto. Each call gives it another tag.
type network struct {
	endpoint string
	edits    int
}

func (n *network) edited() string {
	n.edits++
	return hcl(fmt.Sprintf(`provider "aws" { region = "us-east-1"; access_key = "test"; secret_key = "test"; skip_credentials_validation = true; `+
		`skip_requesting_account_id = true; skip_metadata_api_check = true; endpoints { ec2 = %q; sts = %[1]q; iam = %[1]q } }; `+
		`resource "aws_vpc" "main" { cidr_block = "10.0.0.0/16"; tags = {Edit = "%d"} }; `+
		`resource "aws_subnet" "each" { count = 5; vpc_id = aws_vpc.main.id; cidr_block = cidrsubnet(aws_vpc.main.cidr_block, 8, count.index) }; `, n.endpoint, n.edits))
}

// cloned is a new folder with the files of this one that a pipeline would carry from job to job.
func (s stock) cloned(more ...string) stock {
	content := files{}
	for _, name := range append(more, "main.tf", ".terraform.lock.hcl", "terraform.tfstate") {
		content[name] = read(s.w.t, s.dir, name)
	}
	return stock{s.w, content.WriteTo(s.w.t, s.w.t.TempDir())}
}

func TestBenchAWS(t *testing.T) {
	const rounds = 5
	cloud := &network{endpoint: testenv.StartMoto(t)}
	fresh := func() *world { return newWorldWith(t, testenv.Terraform).with("AWS_EC2_METADATA_DISABLED=true") }
	served, cron := fresh(), fresh()
	bare := stock{fresh(), files{"main.tf": cloud.edited()}.WriteTo(t, t.TempDir())}
	bare.timed("init; apply -auto-approve")
	for _, w := range []*world{served, cron} {
		w.put(automatic, cloud.edited(), files{".terraform.lock.hcl": read(t, bare.dir, ".terraform.lock.hcl")})
		w.run(0)
	}
	edit := func(w *world) {
		w.put(manual, cloud.edited(), files{".terraform.lock.hcl": read(t, bare.dir, ".terraform.lock.hcl")})
	}
	editBare := func() { files{"main.tf": cloud.edited()}.WriteTo(t, bare.dir) }
	defer served.serve().kill()
	request, plan := served.requester(), ""
	request("")

	var ours, theirs [5][]float64
	note := func(into *[]float64, work func()) { *into = append(*into, timed(work)) }
	interleave(rounds, func() float64 {
		note(&ours[2], func() { edit(served); plan = served.awaitPlan(plan) })
		note(&ours[0], func() { testenv.Equal(t, "the outcome", served.ask("approve", plan).Reason, lifecycle.Applied) })
		ours[3] = append(ours[3], request(""))
		return 0
	}, func() float64 {
		editBare()
		theirs[2] = append(theirs[2], bare.timed("plan -out=plan; show -json plan"))
		theirs[0] = append(theirs[0], bare.timed("apply plan"))
		theirs[3] = append(theirs[3], bare.timed("plan -detailed-exitcode"))
		return 0
	})
	interleave(rounds, func() float64 {
		edit(cron)
		cron.newPod().run(0)
		note(&ours[1], func() { cron.approve(cron.status().Plan) })
		cron.wantStatus(lifecycle.InSync, lifecycle.Applied)
		note(&ours[4], func() { cron.newPod().run(0) })
		cron.wantStatus(lifecycle.InSync, lifecycle.NoChanges)
		return 0
	}, func() float64 {
		editBare()
		bare.timed("plan -out=plan")
		applier := bare.cloned("plan")
		theirs[1] = append(theirs[1], applier.timed("init; apply plan"))
		testenv.Must(t, os.Rename(filepath.Join(applier.dir, "terraform.tfstate"), filepath.Join(bare.dir, "terraform.tfstate")))
		theirs[4] = append(theirs[4], bare.cloned().timed("init; plan -detailed-exitcode"))
		return 0
	})
	for i, r := range []row{
		{"An approval until InSync, same pod ÷ apply FILE", "AWS", 1.1},
		{"The same in a fresh pod, warm cache ÷ init, apply FILE", "AWS", 1.1},
		{"An edit until AwaitingApproval ÷ plan -out, show -json", "AWS", 1.1},
		{"Warm, no changes ÷ plan", "AWS", 1.05},
		{"A cold run, warm cache ÷ init, plan", "AWS", 1},
	} {
		r.print(ours[i], theirs[i], "s")
	}
}
