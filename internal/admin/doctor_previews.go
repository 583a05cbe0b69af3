package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"time"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/preview"
	"github.com/tfagent/tfagent/internal/pulls"
	"github.com/tfagent/tfagent/internal/report/forge"
)

// checkPreviewAccount checks that the account of previews has what they need, and warns if it can do what they should not.
func (d *doctor) checkPreviewAccount(ctx context.Context) (Finding, error) {
	if !d.hasSettings() || d.seen.Spec.Settings.Job.PreviewServiceAccountName == "" {
		return Finding{}, nil
	}
	name, own := d.workspace.Name.Workspace, d.env.Namespace
	account := *d
	account.account = kube.Account{Namespace: own, Name: d.seen.Spec.Settings.Job.PreviewServiceAccountName}
	read, updated := preview.JobSecrets(name)
	grants := []grant{{own, "secrets", read[0], []string{"get"}}, {own, "secrets", updated, []string{"get", "update"}}}
	if address := d.location.Address; address.Namespace != "" {
		grants = append(grants, grant{address.Namespace, "secrets", d.location.SecretName(), []string{"get"}})
	}
	missing, err := account.denied(ctx, grants...)
	if kube.Denied(err) {
		return skipped("you may not ask what the service account " + account.account.Name + " may do"), nil
	} else if err != nil {
		return Finding{}, err
	}
	if missing != "" || d.env.Client.Lacks(ctx, account.account) {
		return Finding{}, fmt.Errorf("the service account %s cannot make previews: apply what `tfagent roles --previews %s -n %s` prints", account.account.Name, name, own)
	}
	if lacks, err := account.denied(ctx, grant{own, "secrets", "", []string{"get"}}); err != nil || lacks == "" {
		return doubtful("", "the service account %s can read every Secret of the namespace, and so can the code of any preview: bind it to no other Role", account.account.Name), err
	}
	return sound("the service account %s has enough for them, and cannot read the namespace's other Secrets", account.account.Name), nil
}

// checkPullRequests reads from the forge, and writes nothing there.
func (d *doctor) checkPullRequests(ctx context.Context) (Finding, error) {
	if !d.hasSettings() || d.seen.Spec.Settings.PullRequests == nil {
		return Finding{}, nil
	}
	access, err := pulls.ReadAccess(ctx, d.env.Client, d.env.Namespace, d.seen.Spec)
	if err != nil {
		return Finding{}, err
	}
	open, err := tryForge(ctx, access)
	if err != nil {
		return Finding{}, errors.New(access.Redact(err))
	}
	if problem := d.record.Facts().ForgeProblem; problem != "" {
		return Finding{}, fmt.Errorf("the forge answers from here, but at the server's last poll: %s", problem)
	}
	lease, err := d.env.Client.Leases(d.env.Namespace).Find(ctx, pulls.LeaseName(d.env.Namespace, d.seen.Spec.Settings))
	if err != nil {
		return Finding{}, err
	}
	if kube.HolderOf(lease) == "" || lease.Spec.RenewTime == nil || time.Since(lease.Spec.RenewTime.Time) > 5*time.Minute {
		return doubtful("", "the forge answers, and no server follows the repository: that takes `tfagent serve`"), nil
	}
	return sound("%s has %d open, and a server follows them", access.Forge.Repository, open), nil
}

func tryForge(ctx context.Context, access pulls.Access) (open int, err error) {
	repository, err := access.Open()
	if err != nil {
		return 0, err
	}
	listed, err := repository.Open(ctx)
	if err != nil {
		return 0, err
	}
	// The rights for these are checked before what they name is looked for, so they tell even with no pull request.
	// Gitea answers 500 for the comments of one that does not exist.
	if _, err = repository.Comments(ctx, 1); err == nil || forge.Code(err) >= http.StatusNotFound {
		_, err = repository.CanWrite(ctx, forge.User{ID: 1, Login: path.Base(path.Dir(access.Forge.Repository.Path))})
	}
	return len(listed), err
}
