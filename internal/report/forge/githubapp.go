package forge

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/go-github/v93/github"
)

// gitHubApp gets the tokens of an App's installation on one repository.
type gitHubApp struct {
	// client speaks as the App itself.
	client      *github.Client
	owner, name string
	token       string
	renewAt     time.Time
}

func openGitHubApp(options Options, base http.RoundTripper) (*gitHubApp, error) {
	id := options.text("appID")
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(options.text("privateKey")))
	if err != nil || id == "" {
		return nil, fmt.Errorf("the Secret %s needs both appID and privateKey, which is the whole .pem file that GitHub gives", options.SecretName)
	}
	app := &gitHubApp{}
	app.owner, app.name = options.ownerAndName()
	app.client, err = newGitHubClient(options, authorizing{base: base, token: func(context.Context) (string, error) {
		now := time.Now() // GitHub allows ten minutes, and its clock may differ
		claims := jwt.RegisteredClaims{Issuer: id, IssuedAt: jwt.NewNumericDate(now.Add(-time.Minute)), ExpiresAt: jwt.NewNumericDate(now.Add(8 * time.Minute))}
		return jwt.NewWithClaims(jwt.SigningMethodRS256, claims).SignedString(key)
	}})
	return app, err
}

// installationToken narrows the token to the one repository, and renews it when half its life is over.
func (a *gitHubApp) installationToken(ctx context.Context) (string, error) {
	if time.Now().Before(a.renewAt) {
		return a.token, nil
	}
	installation, _, err := a.client.Apps.GetRepositoryInstallation(ctx, a.owner, a.name)
	if Code(err) == http.StatusNotFound {
		return "", &Error{Code: http.StatusNotFound, advice: fmt.Sprintf("install the App on %s/%s", a.owner, a.name)}
	} else if err != nil {
		return "", err
	}
	issued, _, err := a.client.Apps.CreateInstallationToken(ctx, installation.GetID(), &github.InstallationTokenOptions{Repositories: []string{a.name}})
	if err != nil {
		return "", err
	}
	a.token, a.renewAt = issued.GetToken(), time.Now().Add(time.Until(issued.GetExpiresAt().Time)/2)
	return a.token, nil
}

func (a *gitHubApp) dropToken() { a.renewAt = time.Time{} }

func (a *gitHubApp) login(ctx context.Context) (string, error) {
	app, _, err := a.client.Apps.Get(ctx, "")
	if err != nil {
		return "", err
	}
	return app.GetSlug() + "[bot]", nil
}
